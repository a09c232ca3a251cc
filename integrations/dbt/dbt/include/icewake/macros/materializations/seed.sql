{# One commit, so that a stream on a seed holds only the rows that changed in the file. #}
{% materialization seed, adapter='icewake' %}
  {% set target = this.incorporate(type='table') %}
  {% set csv = load_agate_table() %}
  {% do store_result('agate_table', response='OK', agate_table=csv) %}
  {% do icewake_begin() %}

  {% set columns, cells = [], [] %}
  {% for name in csv.column_names %}
    {% set type = config.get('column_types', {}).get(name) or adapter.convert_type(csv, loop.index0) %}
    {% do columns.append(adapter.quote_seed_column(name, config.get('quote_columns')) ~ ' ' ~ type) %}
    {% do cells.append('value[' ~ loop.index0 ~ ']::string') %}
  {% endfor %}
  {% set rows = 'select ' ~ cells | join(', ') ~ ' from table(flatten(parse_json(?)))' %}
  {% set build = icewake_replace_table(target, rows, columns) %}

  {% do icewake_make_way(target, 'select 1') %}
  {% do adapter.rows_of(build, [adapter.as_json(csv)]) %}
  {% call noop_statement('main', 'CREATE ' ~ csv.rows | length, 'CREATE', csv.rows | length) %}{{ build }}{% endcall %}
  {{ return(icewake_end(target)) }}
{% endmaterialization %}
