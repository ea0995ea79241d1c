import pytest
from pyspark.sql import functions as sql

from tidegate.spark.prepared import PreparedPlan


def test_a_plan_is_built_once_and_runs_on_each_batch(local_spark):
    names, built = sql.broadcast(local_spark.sql("VALUES (1L, 'one'), (3L, 'three') AS t (id, name)")), []

    def query(rows):
        built.append(rows)
        return rows.join(names, "id", "left").selectExpr("id * 2 AS twice", "name")

    plan = PreparedPlan(local_spark, "id bigint", query)
    assert plan(local_spark.range(2)).collect() == [(0, None), (2, "one")]
    assert plan(local_spark.range(3, 4)).collect() == [(6, "three")]
    assert len(built) == 1


@pytest.mark.parametrize(
    "expression", ["uuid()", "rand()", "current_timestamp()", "now()", "shuffle(sequence(1, 99))"]
)
def test_the_time_and_chance_are_new_in_each_batch(local_spark, expression):
    plan = PreparedPlan(local_spark, "id bigint", lambda rows: rows.selectExpr(expression))
    first = plan(local_spark.range(1)).collect()
    assert plan(local_spark.range(1)).collect() != first
