"""The key that this store's gateways sign with, made when the store is first opened."""

from sqlalchemy import Connection, select

from skillway.contracts.errors import SkillwayError
from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import identity
from skillway.transport.tokens import Signer, new_private_key


async def load_signer(database: Database, mesh: str) -> Signer:
    def load(sql: Connection) -> tuple[str, bytes]:
        first = database.insert(identity).values(id=1, mesh=mesh, signing_key=new_private_key())
        sql.execute(first.on_conflict_do_nothing())
        row = sql.execute(select(identity)).one()
        return row.mesh, row.signing_key

    owner, key = await database.write(load)
    if owner != mesh:
        raise SkillwayError(f"This store belongs to the mesh {owner}. Give {mesh} its own --store.")
    return Signer(key, mesh)
