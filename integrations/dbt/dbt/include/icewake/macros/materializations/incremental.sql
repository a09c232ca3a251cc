{% materialization incremental, adapter='icewake' %}
  {% set target = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(this) %}
  {% set strategy = adapter.get_incremental_strategy_macro(context, config.get('incremental_strategy') or 'default') %}
  {% set on_schema_change = incremental_validate_on_schema_change(config.get('on_schema_change')) %}
  {% do icewake_begin() %}

  {% if not existing or not existing.is_table or should_full_refresh() %}
    {% do icewake_build_table(target, sql) %}
  {% else %}
    {% if config.get('contract').enforced %}
      {% do get_assert_columns_equivalent(sql) %}
    {% endif %}
    {% set new_rows = make_temp_relation(target).incorporate(type='view') %}
    {% do run_query(get_create_table_as_sql(true, new_rows, icewake_sparing_streams(target, sql))) %}
    {% set columns = process_schema_changes(on_schema_change, new_rows, existing) %}
    {% set write = strategy({
      'target_relation': target,
      'temp_relation': new_rows,
      'unique_key': config.get('unique_key'),
      'dest_columns': columns or adapter.get_columns_in_relation(existing),
      'incremental_predicates': config.get('predicates') or config.get('incremental_predicates'),
    }) %}
    {% call statement('main') %}{{ write }}{% endcall %}
    {% do adapter.drop_relation(new_rows) %}
  {% endif %}
  {{ return(icewake_end(target)) }}
{% endmaterialization %}


{% macro icewake__get_incremental_default_sql(arg_dict) %}
  {{ return(get_incremental_merge_sql(arg_dict)) }}
{% endmacro %}


{% macro icewake__get_incremental_merge_sql(arg_dict) %}
  {{ return(default__get_incremental_merge_sql(arg_dict) if arg_dict.unique_key else get_incremental_append_sql(arg_dict)) }}
{% endmacro %}


{# One MERGE, as a DELETE would consume a stream and leave nothing for the INSERT. Each key is given once to match
   the old rows, and each new row once with no key, so that it matches nothing. #}
{% macro icewake__get_delete_insert_merge_sql(target, source, unique_key, dest_columns, incremental_predicates) %}
  {% set key = icewake_list(unique_key) %}
  {% if not key %}
    {{ return(get_insert_into_sql(target, source, dest_columns)) }}
  {% endif %}
  merge into {{ target }} as DBT_INTERNAL_DEST
  using (
    with new_rows as (select * from {{ source }})
    select *, true as dbt_inserts from new_rows
    union all by name
    select distinct {% for column in key %}{{ column }} as dbt_key_{{ loop.index }}, {% endfor %}false as dbt_inserts
    from new_rows
  ) as DBT_INTERNAL_SOURCE
  on {% for column in key %}DBT_INTERNAL_DEST.{{ column }} = dbt_key_{{ loop.index }}{{ ' and ' if not loop.last }}{% endfor %}
  when matched {% for predicate in incremental_predicates or [] %} and ({{ predicate }}){% endfor %} then delete
  when not matched and dbt_inserts then insert ({{ dest_columns | map(attribute='quoted') | join(', ') }})
    values ({% for column in dest_columns %}DBT_INTERNAL_SOURCE.{{ column.quoted }}{{ ', ' if not loop.last }}{% endfor %})
{% endmacro %}
