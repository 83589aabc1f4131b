"""Act on a module as soon as it is imported, without importing it."""

import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[ModuleType], None]


class AfterImport:
    """An entry for `sys.meta_path` that passes each of some modules to its action, once loaded.

    With `create_missing`, one that does not exist is imported as an empty module.
    """

    def __init__(self, actions: Mapping[str, Action], create_missing: bool = False) -> None:
        self._actions, self._create_missing = actions, create_missing

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._actions:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None and self._create_missing:
            spec = ModuleSpec(name, None)
        if spec is not None:
            spec.loader = _Loader(spec.loader, self._actions[name])  # type: ignore[assignment]
        return spec


class _Loader:
    """Runs a module's own loader, if it has one, and then the action."""

    def __init__(self, loader: Any, action: Action) -> None:
        self._loader, self._action = loader, action

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader and self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        if self._loader is not None and module.__spec__ is not None:
            module.__loader__ = module.__spec__.loader = self._loader
            self._loader.exec_module(module)
        self._action(module)
