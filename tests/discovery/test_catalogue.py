from skillway import Contract
from skillway.clock import SYSTEM_CLOCK
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.instances import CheckReader, Instance
from skillway.discovery.mesh import Mesh
from skillway.transport.network import Address

MESH = Mesh()
CONTRACTS = [Contract(f"skill_{n}", "1.0.0", "One of many.", {}) for n in range(50)]


def check_of(contract, process):
    instance = Instance.of(MESH, contract, Address("127.0.0.1", 1), process)
    return {
        "Node": "node",
        "CheckID": f"service:{instance.id}",
        "Status": "passing",
        "ServiceID": instance.id,
        "ServiceName": MESH.service(contract.name),
        "ServiceTags": [f"{name}={value}" for name, value in instance.labels(MESH).items()],
    }


def test_a_change_of_one_instance_does_work_for_that_skill_alone():
    catalogue, reader, told = Catalogue(SYSTEM_CLOCK), CheckReader(MESH), []
    checks = [check_of(contract, "first") for contract in CONTRACTS]
    catalogue.add(contracts=CONTRACTS)
    catalogue.set_listed(reader.read(checks))
    catalogue.subscribe(told.append)
    for listed in ([*checks, check_of(CONTRACTS[7], "second")], checks):
        before = catalogue.snapshot
        catalogue.set_listed(reader.read(listed))
        assert [name for name in before if catalogue.snapshot[name] is not before[name]] == [
            "skill_7"
        ]
    assert told == [{"skill_7"}] * 2
    assert catalogue.clashing == {}
