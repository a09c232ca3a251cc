"""What a Redis says of its own configuration."""

from contextlib import suppress

from icewake_shared.errors import StateError
from icewake_shared.state.redis import RedisStore


class InspectedRedis(RedisStore):
    def facts(self) -> dict[str, str]:
        """INFO, and `appendfsync`. Hosted servers often refuse CONFIG, and what is refused is left out."""
        found = {}
        for ask in (self._client.info, lambda: self._client.config_get("appendfsync")):
            with suppress(StateError), self._translated():
                found.update(ask())
        return {name: str(value) for name, value in found.items()}
