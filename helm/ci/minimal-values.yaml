# The least that works: a REST catalog that hands out storage keys. The chart runs Redis.
catalogs:
  lake:
    properties:
      uri: https://catalog.example.com
    secretProperties:
      credential: {name: lake, key: credential}
