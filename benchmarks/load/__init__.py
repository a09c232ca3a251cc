"""A long run of many tenants on a real cluster. It fails if the delay of runs climbs, or memory does not level off."""
