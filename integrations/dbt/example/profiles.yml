shop:
  target: dev
  outputs:
    dev:
      type: icewake
      schema: shop
      threads: 4
