name: shop
profile: shop
config-version: 2

flags:
  send_anonymous_usage_stats: false

on-run-start:
  - create stream if not exists raw.new_orders on table raw.orders append_only = true show_initial_rows = true
