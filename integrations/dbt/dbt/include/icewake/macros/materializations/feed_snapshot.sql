{#
  Every version of a table's rows, in the shape of a dbt snapshot with hard_deletes: new_record.

  A feed says how far the source has been read, and the statement that writes the versions consumes it. A rebuild
  starts a feed with a new name, and stores that name in the table's comment in the same commit as the rows. So after
  a crash at any point, the table names the feed that fits its rows, and any other is dropped.
#}
{% materialization feed_snapshot, adapter='icewake' %}
  {% set target = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(this) %}
  {% set source = adapter.whole_table(sql, icewake_is_trial()) %}
  {% do icewake_refuse_snapshot_options() %}
  {% do icewake_begin() %}

  {% set described = adapter.rows_of('describe ' ~ source) %}
  {% set key = icewake_snapshot_key(source, described) %}
  {% set columns = adapter.get_columns_in_relation(api.Relation.create(identifier=source)) %}
  {% set stored = adapter.get_columns_in_relation(existing) if existing and existing.is_table else [] %}
  {% set prefix = 'dbt.' ~ modules.re.sub('[^a-z0-9_]', '_', this.identifier | lower)[:60]
                ~ '.' ~ local_md5(this.render() | lower)[:8] ~ '.' %}
  {% set purpose = 'Keeps ' ~ this.render() ~ ' from ' ~ source ~ ' by ' ~ key | join(', ') %}
  {% set feeds = adapter.rows_of('show feeds like ' ~ adapter.literal(prefix ~ '%')) %}
  {% set feed = icewake_feed_of(existing) if stored %}

  {% if stored and icewake_is_trial() %}
    {% call noop_statement('main', 'SKIP', 'SKIP', 0) %}{% endcall %}
    {{ return(icewake_end(target)) }}
  {% elif stored and not should_full_refresh() %}
    {% do icewake_check_snapshot(feeds | selectattr('name', 'eq', feed) | first, purpose, columns, stored) %}
    {% do alter_relation_add_remove_columns(target, diff_columns(columns, stored), none) %}
    {% call statement('main') %}
      {{ icewake_merge_versions(target, icewake_versions(source, feed, key), key, columns) }}
    {% endcall %}
  {% else %}
    {% set feed = prefix ~ invocation_id[:8] %}
    {% do adapter.rows_of(
      "select icewake.feed_create(?, since => 'beginning', tables => ?, key => ?, comment => ?)",
      [feed, source, key | join(', '), purpose]
    ) %}
    {% set versions = icewake_versions(source, none if icewake_is_trial() else feed, key) %}
    {% if 'dbt_valid_from' in stored | map(attribute='name') | map('lower') %}
      {% set versions = icewake_with_older_versions(target, versions, key, stored) %}
    {% endif %}
    {% do icewake_make_way(target, versions) %}
    {% call statement('main') %}
      {{ icewake_replace_table(target, versions, comment='Kept by dbt from the feed ' ~ feed) }}
    {% endcall %}
  {% endif %}

  {% for other in feeds if other.name != feed %}
    {% do adapter.rows_of('select icewake.feed_drop(?, if_exists => true)', [other.name]) %}
  {% endfor %}
  {{ return(icewake_end(target)) }}
{% endmaterialization %}


{% macro icewake_refuse_snapshot_options() %}
  {% for option in ('strategy', 'updated_at', 'check_cols', 'hard_deletes', 'invalidate_hard_deletes',
                    'dbt_valid_to_current', 'snapshot_meta_column_names') if config.get(option) is not none %}
    {% do exceptions.raise_compiler_error('A feed_snapshot does not support ' ~ option ~ '. Leave it out.') %}
  {% endfor %}
{% endmacro %}


{# The quoted names of the key's columns. #}
{% macro icewake_snapshot_key(source, described) %}
  {% if not described or 'primary key' not in described[0] %}
    {% do exceptions.raise_compiler_error('A feed_snapshot needs a table, and ' ~ source ~ ' is a view or a stream.') %}
  {% endif %}
  {% set key = [] %}
  {% for wanted in icewake_list(config.get('unique_key')) %}
    {% for column in described if column.name | lower == wanted | lower or adapter.quote(column.name) == wanted %}
      {% do key.append(adapter.quote(column.name)) %}
    {% else %}
      {% do exceptions.raise_compiler_error('The unique_key ' ~ wanted ~ ' is not a column of ' ~ source ~ '.') %}
    {% endfor %}
  {% else %}
    {% for column in described if column['primary key'] == 'Y' %}
      {% do key.append(adapter.quote(column.name)) %}
    {% else %}
      {% do exceptions.raise_compiler_error('Table ' ~ source ~ " has no primary key. Set unique_key='id' on this model.") %}
    {% endfor %}
  {% endfor %}
  {{ return(key) }}
{% endmacro %}


{% macro icewake_feed_of(relation) %}
  {% set show = 'show tables like ' ~ adapter.literal(relation.identifier) ~ ' in schema ' ~ relation.without_identifier() %}
  {% for table in adapter.rows_of(show) if table.name == relation.identifier %}
    {% set found = modules.re.search('Kept by dbt from the feed (\\S+)$', table.comment or '') %}
    {{ return(found and found.group(1)) }}
  {% endfor %}
{% endmacro %}


{% macro icewake_check_snapshot(feed, purpose, columns, stored) %}
  {% set retyped = diff_column_data_types(columns, stored) | map(attribute='column_name') | join(', ') %}
  {% set reason =
    'it has no feed' if not feed or 'dbt_scd_id' not in stored | map(attribute='name')
    else 'its source or its key has changed' if feed.comment != purpose
    else 'history that it has yet to read is gone' if 'has lost history' in (feed.problem or '')
    else 'the type of ' ~ retyped ~ ' has changed' if retyped %}
  {% if reason %}
    {% do exceptions.raise_compiler_error(
      'Table ' ~ this ~ ' cannot be brought up to date: ' ~ reason ~ '. Run this model with --full-refresh, '
      ~ "which keeps the versions that are older than the source's history."
    ) %}
  {% endif %}
{% endmacro %}
