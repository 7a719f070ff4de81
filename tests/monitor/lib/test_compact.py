import pickle

from monitor.lib.compact import IdsByName, sharing_keys


def test_dicts_that_share_their_keys_share_nothing_else():
    new = sharing_keys(["a", "b", "c"])
    made = [new() for _ in range(50)]
    for number, it in enumerate(made):
        it["c"], it["a"], it[f"own {number}"] = number, -number, None
    del made[0]["c"]
    assert (new(), made[0]) == ({}, {"a": 0, "own 0": None})
    assert list(made[49].items()) == [("c", 49), ("a", -49), ("own 49", None)]


def test_ids_by_name_read_as_a_dict_does():
    ids, plain = IdsByName(["b", "a"], [2**40, 1]), {"b": 2**40, "a": 1}
    assert (list(ids), list(ids.values()), len(ids)) == (["b", "a"], [2**40, 1], 2)
    assert (ids, ids.get("c"), "a" in ids) == (plain, None, True)
    assert pickle.loads(pickle.dumps(ids)) == plain
