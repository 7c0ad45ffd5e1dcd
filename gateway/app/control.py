"""Builds what changes routes: operators' commands, plain deploys and rollouts."""

from dataclasses import dataclass

from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import Connection
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.lock import Lock
from skillway.discovery.route_store import RouteStore
from skillway.gateway.app.call_path import CallPath
from skillway.gateway.control.deploys import Deploys
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.operations import Operations
from skillway.gateway.control.snapshot_keeper import SnapshotKeeper
from skillway.gateway.rollout.commands import Commands
from skillway.gateway.rollout.controller import Controller
from skillway.gateway.store.audit import AuditLog
from skillway.gateway.upstream.balancer import Balancer
from skillway.tasks import Tasks


@dataclass(frozen=True, slots=True)
class Control:
    editor: RouteEditor
    operations: Operations
    deploys: Deploys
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
) -> Control:
    editor = RouteEditor(RouteStore(consul), catalogue, keeper, path.auditor, tasks)
    operations = Operations(editor, catalogue, balancer, ContractStore(consul), audit)
    return Control(
        editor,
        operations,
        Deploys(editor, catalogue, balancer, path.router, stand_in_seconds),
        Commands(operations, editor, path.stats, balancer),
        Controller(path.stats, lock, editor, catalogue, balancer),
    )
