"""Builds what changes routes: operators' commands, plain deploys and rollouts."""

from dataclasses import dataclass
from random import Random

from skillway.clock import Clock
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import Connection
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.lock import Lock
from skillway.discovery.route_store import RouteStore
from skillway.gateway.access.access import Access
from skillway.gateway.app.call_path import CallPath
from skillway.gateway.control.deploys import CHECK_SECONDS, Deploys
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.forgetting import FORGET_SECONDS, Forgetting
from skillway.gateway.control.operations import Operations
from skillway.gateway.control.snapshot_keeper import SAVE_SECONDS, SnapshotKeeper
from skillway.gateway.rollout.automatic import Automatic
from skillway.gateway.rollout.commands import Commands
from skillway.gateway.rollout.conditions import ConditionsReader
from skillway.gateway.rollout.controller import TICK_SECONDS, Controller
from skillway.gateway.rollout.feedback import Feedback
from skillway.gateway.rollout.gathering import Gatherer
from skillway.gateway.rollout.history import History
from skillway.gateway.rollout.recorder import Recorder
from skillway.gateway.rollout.replay import Replayer
from skillway.gateway.rollout.starting import Starting
from skillway.gateway.store.store import Store, when_possible
from skillway.gateway.upstream.balancer import Balancer
from skillway.tasks import Tasks


@dataclass(frozen=True, slots=True)
class Control:
    editor: RouteEditor
    operations: Operations
    commands: Commands
    history: History
    feedback: Feedback
    controller: Controller
    automatic: Automatic
    recorder: Recorder


def build_control(
    catalogue: Catalogue,
    balancer: Balancer,
    path: CallPath,
    consul: Connection,
    lock: Lock,
    keeper: SnapshotKeeper,
    store: Store,
    access: Access,
    stand_in_seconds: float,
    tasks: Tasks,
    clock: Clock,
    random: Random,
) -> Control:
    editor = RouteEditor(RouteStore(consul), catalogue, keeper, path.auditor, tasks)
    operations = Operations(
        editor, catalogue, balancer, ContractStore(consul), store.audit, store.jobs, clock
    )
    conditions = ConditionsReader(balancer, path.router, clock)
    deploys = Deploys(editor, path.router, path.stand_in_counts, stand_in_seconds, clock)
    tasks.every(CHECK_SECONDS, deploys.check)
    tasks.every(SAVE_SECONDS, keeper.save)
    tasks.every(FORGET_SECONDS, Forgetting(editor, catalogue, ContractStore(consul), clock).check)
    recorder = Recorder(catalogue, store.rollouts, store.outbox, clock)
    tasks.every(SAVE_SECONDS, recorder.save)
    tasks.every(
        TICK_SECONDS, when_possible(lambda: store.sent_back.follow(list(path.stats.followed)))
    )
    starting = Starting(operations, editor, catalogue, balancer, access, random)
    gatherer = Gatherer(path.stats, store.scores, clock)
    replayer = Replayer(store.audit, path.dispatcher, access, path.policy, path.capacity)
    automatic = Automatic(starting, editor, catalogue, balancer, access, clock)
    commands = Commands(
        operations, editor, catalogue, starting, automatic, gatherer, conditions, replayer, clock
    )
    return Control(
        editor,
        operations,
        commands,
        History(commands, recorder, store.rollouts, catalogue),
        Feedback(store.audit, store.scores),
        Controller(
            path.stats, gatherer, conditions, replayer, lock, editor, catalogue, tasks, clock
        ),
        automatic,
        recorder,
    )
