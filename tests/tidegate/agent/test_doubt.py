from tidegate.agent.doubt import MAX_SECONDS, Doubt


def test_after_a_freeze_the_plan_is_in_doubt_until_consul_confirms_it_or_stays_away():
    doubt = Doubt(0)
    doubt.step(7)
    assert not doubt.lasts(7)
    doubt.step(30)
    doubt.end(asked_at=7)
    assert (doubt.lasts(31), doubt.lasts(30 + MAX_SECONDS)) == (True, False)
    doubt.end(asked_at=31)
    assert not doubt.lasts(32)
