"""An early stop whose calls are made on a cluster."""

from support.runs import answering, config, tickets


def test_a_cluster_stops_where_one_machine_does(evh, dask):
    tickets(evh, 200)
    config("new", adapter=answering("'noise' if n % 2 else 'bug'"))
    words = ("run", "--config", "new", "--until-decided", "--json")
    remote, local = evh(*words, "--scheduler", dask.address).json, evh(*words).json
    assert (remote["stopping"], remote["partial"]) == (local["stopping"], True)
