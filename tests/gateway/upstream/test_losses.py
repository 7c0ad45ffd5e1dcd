from skillway.discovery.instances import Instance
from skillway.gateway.upstream.losses import KEPT_SECONDS, Losses


def instance(name):
    return Instance(name, "pay", "1.0.0", "", "", name)


def lost(losses):
    return [loss.instance.id for loss in losses.of("pay", "1.0.0")]


def test_each_new_instance_replaces_one_that_died_and_a_peer_replaces_none():
    losses = Losses()
    for name in ("a", "b", "a"):
        losses.died(instance(name), ["peer"], now=0)
    losses.serves(instance("peer"))
    assert lost(losses) == ["a", "b"]
    for _ in range(2):
        losses.serves(instance("new"))
    assert lost(losses) == ["b"]


def test_an_instance_that_comes_back_ends_its_own_loss_and_the_rest_expire():
    losses = Losses()
    for name in ("a", "b"):
        losses.died(instance(name), [], now=0)
    losses.serves(instance("b"))
    losses.expire(KEPT_SECONDS - 1)
    assert lost(losses) == ["a"]
    losses.expire(KEPT_SECONDS)
    assert lost(losses) == []
