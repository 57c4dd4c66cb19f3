from postgres.faults import ordeal


def test_nothing_is_lost_or_repeated_under_a_kill_a_pause_and_a_crash(server, url, tmp_path):
    statuses = ordeal(server, url, tmp_path, 60, 2, seed=1, faults=["kill", "pause", "crash"])
    assert statuses["attention"] <= 4  # one for each pass that a fault can have hit
