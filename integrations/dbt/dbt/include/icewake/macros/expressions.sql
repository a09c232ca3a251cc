{% macro icewake__current_timestamp() %}current_timestamp(){% endmacro %}


{% macro icewake__snapshot_get_time() %}cast(current_timestamp() as timestamp_ntz){% endmacro %}


{% macro icewake__snapshot_string_as_time(timestamp) %}
  {{ return('cast(' ~ adapter.literal(timestamp | string) ~ ' as timestamp_ntz)') }}
{% endmacro %}


{% macro icewake__array_construct(inputs, data_type) %}
  cast([{{ inputs | join(', ') }}] as array({{ data_type }}))
{% endmacro %}


{% macro icewake__safe_cast(field, type) %}try_cast({{ field }} as {{ type }}){% endmacro %}


{# On lines of its own, as it may end in a comment. #}
{% macro icewake_bracketed(sql) %}
  {{ return('(\n' ~ sql ~ '\n)') }}
{% endmacro %}


{% macro icewake_list(one_or_many) %}
  {{ return([one_or_many] if one_or_many is string else one_or_many or []) }}
{% endmacro %}
