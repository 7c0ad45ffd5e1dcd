"""Builds what changes routes: operators' commands, plain deploys and rollouts."""

from dataclasses import dataclass

from skillway.clock import Clock
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import Connection
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.lock import Lock
from skillway.discovery.route_store import RouteStore
from skillway.gateway.app.call_path import CallPath
from skillway.gateway.control.deploys import CHECK_SECONDS, Deploys
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.operations import Operations
from skillway.gateway.control.snapshot_keeper import SAVE_SECONDS, SnapshotKeeper
from skillway.gateway.rollout.commands import Commands
from skillway.gateway.rollout.conditions import ConditionsReader
from skillway.gateway.rollout.controller import Controller
from skillway.gateway.store.audit import AuditLog
from skillway.gateway.upstream.balancer import Balancer
from skillway.tasks import Tasks


@dataclass(frozen=True, slots=True)
class Control:
    editor: RouteEditor
    operations: Operations
    commands: Commands
    controller: Controller


def build_control(
    catalogue: Catalogue,
    balancer: Balancer,
    path: CallPath,
    consul: Connection,
    lock: Lock,
    keeper: SnapshotKeeper,
    audit: AuditLog,
    stand_in_seconds: float,
    tasks: Tasks,
    clock: Clock,
) -> Control:
    editor = RouteEditor(RouteStore(consul), catalogue, keeper, path.auditor, tasks)
    operations = Operations(editor, catalogue, balancer, ContractStore(consul), audit, clock)
    conditions = ConditionsReader(balancer, path.router, clock)
    deploys = Deploys(editor, path.router, path.stand_in_counts, stand_in_seconds, clock)
    tasks.every(CHECK_SECONDS, deploys.check)
    tasks.every(SAVE_SECONDS, keeper.save)
    return Control(
        editor,
        operations,
        Commands(operations, editor, path.stats, conditions, balancer, clock),
        Controller(path.stats, conditions, lock, editor, catalogue, clock),
    )
