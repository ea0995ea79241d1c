from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from tests.support.links import Link
from tests.support.waiting import Clock, wait_for
from tidegate.config.connections import AwsSettings
from tidegate.errors import ServiceError
from tidegate.pipeline.storage_watch import StorageWatch
from tidegate.stores.objects.storage import Storage


def texts(watch):
    return [alert.text for alert in watch.alerts()]


def test_a_store_is_slow_after_three_slow_answers_and_until_a_quick_one():
    class Store:
        def exists(self, _):
            clock.now += seconds
            if seconds > 60:
                raise ServiceError("It refused.")

    clock, seen = Clock(), []
    watch = StorageWatch(Store(), "s3://b", clock)
    for seconds in (2, 2, 2, 0.5, 2, 2, 90):  # noqa: B007
        watch.ask()
        seen.append(texts(watch))
    assert seen == [[], [], ["The storage s3://b takes more than 1s to answer."], [], [], [], []]


def test_a_store_that_does_not_answer_is_named_long_before_the_call_fails(s3):
    root, clock = f"s3://{s3.server.create_bucket()}", Clock()

    def a_while_later():
        clock.now += 11
        return texts(watch)

    with ThreadPoolExecutor() as thread, Link(urlsplit(s3.server.aws.endpoint_url).port) as link:
        watch = StorageWatch(Storage(AwsSettings(endpoint_url=link.url)), root, clock)
        link.drop_replies()
        asked = thread.submit(watch.ask)
        assert wait_for(a_while_later) == [f"The storage {root} has not answered within 10s."]
        link.mend()
        asked.result()
    assert texts(watch) == []
