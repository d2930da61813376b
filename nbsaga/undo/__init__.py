"""Ready undos. Each looks at the world before its action, so it never removes what was there already.

await step.do("bucket", create, rollback=undo.if_new(exists, delete))
await step.do("alias", point_at_v2, rollback=undo.value(get, set))
await step.do("write", lambda: df.to_parquet(p), rollback=undo.path(p))
"""

from nbsaga.undo._if_new import if_new
from nbsaga.undo._path import path
from nbsaga.undo._value import value

__all__ = ["if_new", "path", "value"]
