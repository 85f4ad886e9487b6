"""Providers' keys on one machine: from <PROVIDER>_API_KEY, or as stored, or from the vendor's variable."""

import math
from collections.abc import Mapping
from threading import Lock
from typing import NamedTuple

from cachetools import TTLCache, cached

from payonce.core.outcomes import Credentials
from payonce.homes.embedded.database import Database
from payonce.homes.embedded.folder import Folder

_CACHE_SECONDS = 1


def variable(provider: str, suffix: str = "API_KEY") -> str:
    return f"{provider.upper().replace('-', '_')}_{suffix}"


class KeyRule(NamedTuple):
    is_optional: bool = False  # This is true of the user's own server on this machine.
    usual_variable: str | None = None  # This is the vendor's own variable for the key, if it may be used.


class FolderSecrets:
    def __init__(self, folder: Folder, database: Database, environment: Mapping[str, str]) -> None:
        self._folder = folder
        self._database = database
        self._environment = environment
        self._credentials = cached(TTLCache(math.inf, _CACHE_SECONDS), lock=Lock())(self._read)
        self._callable = cached(TTLCache(1, _CACHE_SECONDS), lock=Lock())(self._find_callable)
        self.know({})

    def know(self, providers: Mapping[str, KeyRule]) -> None:
        """Takes the config's providers, each with the rule for its key."""
        self._providers = providers
        self._credentials.cache_clear()
        self._callable.cache_clear()

    def credentials(self, provider: str, *, fresh: bool = False) -> Credentials:
        if fresh:
            self._credentials.cache_clear()
        return self._credentials(provider)

    def variables(self, provider: str) -> str:
        """Names the environment variables from which this provider's key is read, for a message."""
        usual = self._providers.get(provider, KeyRule()).usual_variable
        return " or ".join(filter(None, (variable(provider), usual)))

    def callbacks_root(self) -> str:
        return f"callbacks:{self._folder.secret}"

    def store(self, provider: str, field: str, value: str) -> None:
        self._database.set(f"{field}:{provider}", value)
        self._credentials.cache_clear()

    def callable(self, *, fresh: bool = False) -> frozenset[str]:
        """Returns the providers that this process has a key for, or that need none."""
        if fresh:
            self._callable.cache_clear()
        return self._callable()

    def _read(self, provider: str) -> Credentials:
        def find(field: str) -> str:
            given = self._environment.get(variable(provider, field.upper()), "").strip()
            return given or self._database.setting(f"{field}:{provider}") or ""

        usual = self._providers.get(provider, KeyRule()).usual_variable
        usual_key = self._environment.get(usual, "").strip() if usual else ""
        return Credentials(find("api_key") or usual_key, find("webhook_secret") or None)

    def _find_callable(self) -> frozenset[str]:
        return frozenset(filter(self._can_call, self._providers))

    def _can_call(self, provider: str) -> bool:
        has_key = bool(self.credentials(provider, fresh=True).api_key)
        if not self._providers.get(provider, KeyRule()).is_optional:
            return has_key
        # Once any process has had a key for this provider, the server is taken to need one, and would refuse
        # a process that has none.
        if has_key:
            self._database.set(f"needs_key:{provider}", True)
        return has_key or not self._database.setting(f"needs_key:{provider}")
