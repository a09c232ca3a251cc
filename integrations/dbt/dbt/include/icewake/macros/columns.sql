{% macro icewake__get_columns_in_relation(relation) %}
  {{ return(adapter.get_columns_in_relation(relation)) }}
{% endmacro %}


{% macro icewake__alter_relation_add_remove_columns(relation, add_columns, remove_columns) %}
  {% if add_columns %}
    {% call statement() %}
      alter table {{ relation.render() }} add column
      {% for column in add_columns %}{{ column.quoted }} {{ column.data_type }}{{ ', ' if not loop.last }}{% endfor %}
    {% endcall %}
  {% endif %}
  {% if remove_columns %}
    {% call statement() %}
      alter table {{ relation.render() }} drop column {{ remove_columns | map(attribute='quoted') | join(', ') }}
    {% endcall %}
  {% endif %}
{% endmacro %}


{# In one commit. dbt's own way takes four, and a crash between them would lose the column. #}
{% macro icewake__alter_column_type(relation, column_name, new_column_type) %}
  {% set quoted = adapter.quote(column_name) %}
  {% call statement() %}
    {{ icewake_replace_table(
      relation,
      'select * replace (cast(' ~ quoted ~ ' as ' ~ new_column_type ~ ') as ' ~ quoted ~ ') from ' ~ relation.render()
    ) }}
  {% endcall %}
{% endmacro %}


{% macro icewake__diff_column_data_types(source_columns, target_columns) %}
  {% set changed = [] %}
  {% for new in source_columns %}
    {% for old in target_columns if old.name == new.name and old.computed_type != new.computed_type %}
      {% do changed.append({'column_name': old.name, 'new_type': new.data_type}) %}
    {% endfor %}
  {% endfor %}
  {{ return(changed) }}
{% endmacro %}
