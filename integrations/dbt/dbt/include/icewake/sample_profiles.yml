default:
  target: dev
  outputs:
    dev:
      type: icewake
      home: .icewake
      schema: analytics
      threads: 4
