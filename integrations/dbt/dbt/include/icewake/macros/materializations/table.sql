{% materialization table, adapter='icewake' %}
  {% set target = this.incorporate(type='table') %}
  {% do icewake_begin() %}
  {% do icewake_build_table(target, sql) %}
  {{ return(icewake_end(target)) }}
{% endmaterialization %}


{% macro icewake_build_table(target, sql) %}
  {% set build = get_create_table_as_sql(false, target, sql) %}
  {% do icewake_make_way(target, sql) %}
  {% call statement('main') %}{{ build }}{% endcall %}
{% endmacro %}
