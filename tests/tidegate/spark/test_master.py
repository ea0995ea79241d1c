import subprocess
import sys

import pytest

ASKING = """
from tidegate.spark.launch import local_session
from tidegate.spark.master import would_share_machines

spark = local_session(brief=True, conf={conf!r})
spark.sparkContext._jsc.parallelize([1], 1).count()
print([would_share_machines(spark, cores) for cores in (1, 100)])
"""


@pytest.mark.heavy
def test_the_master_is_asked_whether_it_has_room_beside_our_executors(spark):
    conf = spark.driver_conf() | {"spark.master": spark.master, "spark.cores.max": "1"}
    command = [sys.executable, "-c", ASKING.format(conf=conf)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.stdout.strip() == "[True, False]", done.stderr
