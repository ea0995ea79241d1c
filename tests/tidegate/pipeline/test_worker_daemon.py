from tidegate.pipeline.worker_daemon import without_own_archives


def test_the_archives_of_an_installed_pyspark_are_left_out(tmp_path):
    packages = tmp_path / "site-packages"
    archives = [str(packages / "pyspark/python/lib" / name) for name in ("pyspark.zip", "py4j-src.zip")]
    assert without_own_archives([*archives, "/app", str(packages)]) == ["/app", str(packages)]


def test_those_of_a_spark_that_is_installed_apart_are_kept(tmp_path):
    search_path = [str(tmp_path / "spark/python/lib/pyspark.zip"), str(tmp_path / "site-packages")]
    assert without_own_archives(search_path) == search_path
