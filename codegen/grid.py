"""How a kernel's loops are spread over work-items."""

from collections.abc import Iterator

from fusecl.codegen.emitter import Emitter
from fusecl.codegen.folds import Folder
from fusecl.codegen.loops import Loop, walk
from fusecl.codegen.scopes import Step
from fusecl.codegen.survey import Survey


class Grid:
    """`parallel` loops may be split between work-items. The `owned` ones stay with one work-item or team."""

    global_size: int
    local_size: int = 1

    def __init__(self, emitter: Emitter, survey: Survey, parallel: list[Loop], owned: list[Loop]) -> None:
        self.emitter, self.survey, self.parallel, self.owned = emitter, survey, parallel, owned
        emitter.fold = Folder(emitter)

    def items(self) -> Iterator[Step]:
        raise NotImplementedError

    def sweep(self, item: Step) -> Iterator[Step]:
        return walk(self.emitter, item, self.owned)

    def _change(self, loop: Loop, **changes: int) -> Loop:
        changed = loop.replace(**changes)
        self.parallel = [changed if other is loop else other for other in self.parallel]
        self.owned = [changed if other is loop else other for other in self.owned]
        return changed
