{# The queries of the feed_snapshot materialization. `key` holds quoted names. #}

{# What a feed holds, or with no feed just the columns. A row with no dbt_valid_from only says when its key first
   changed. A deletion holds until its key comes back. What held for no time, as within one transaction, is left out. #}
{% macro icewake_versions(source, feed, key) %}
  select * from (
    select
      * exclude (valid_from, valid_to, is_current, is_deleted),
      {{ snapshot_hash_arguments(key + ['valid_from']) }} as dbt_scd_id,
      valid_from as dbt_updated_at,
      valid_from as dbt_valid_from,
      iff(
        is_deleted,
        lead(valid_from) over (partition by {{ key | join(', ') }} order by valid_from, valid_to nulls last, is_deleted),
        valid_to
      ) as dbt_valid_to,
      iff(is_deleted, 'True', 'False') as dbt_is_deleted
    from icewake.scd2_changes(
      {{ adapter.literal(source) }},
      {{ 'feed => ' ~ adapter.literal(feed) if feed else "since => 'now'" }},
      key => {{ adapter.literal(key | join(', ')) }}
    )
  )
  where not coalesce(dbt_valid_from = dbt_valid_to, false)
{% endmacro %}


{# The first change of a key closes its open row, which is a deletion if the key has come back. #}
{% macro icewake_merge_versions(target, versions, key, columns) %}
  {% set names = columns | map(attribute='quoted') | list
               + ['dbt_scd_id', 'dbt_updated_at', 'dbt_valid_from', 'dbt_valid_to', 'dbt_is_deleted'] %}
  merge into {{ target }} as stored
  using (
    with versions as ({{ versions }})
    select *, false as dbt_closes from versions where dbt_valid_from is not null
    union all by name
    select {{ key | join(', ') }}, min(coalesce(dbt_valid_from, dbt_valid_to)) as dbt_valid_to, true as dbt_closes
    from versions
    group by {{ key | join(', ') }}
  ) as change
  on {{ icewake_same_key(key, 'stored', 'change') }} and stored.dbt_valid_to is null and change.dbt_closes
  when matched and change.dbt_valid_to <= stored.dbt_valid_from then delete
  when matched then update set dbt_valid_to = change.dbt_valid_to
  when not matched and not change.dbt_closes then insert ({{ names | join(', ') }})
    values (change.{{ names | join(', change.') }})
{% endmacro %}


{# A rebuild keeps what the source no longer remembers. The rows that were open where its history now begins are
   closed there, and those whose keys had gone by then get their deletion. #}
{% macro icewake_with_older_versions(target, versions, key, stored) %}
  {% set has_deletions = 'dbt_is_deleted' in stored | map(attribute='name') | map('lower') %}
  with versions as ({{ versions }}),
  horizon as (select coalesce(min(dbt_valid_from), current_timestamp()) as moment from versions),
  firsts as (select {{ key | join(', ') }}, min(dbt_valid_from) as moment from versions group by {{ key | join(', ') }}),
  older as (
    select
      stored.*,
      {{ '' if has_deletions else "'False' as dbt_is_deleted," }}
      horizon.moment as dbt_horizon,
      firsts.moment as dbt_back,
      coalesce(stored.dbt_valid_to >= horizon.moment, true) as dbt_open
    from {{ target }} as stored
    cross join horizon
    left join firsts on {{ icewake_same_key(key, 'stored', 'firsts') }}
    where stored.dbt_valid_from < horizon.moment
  )
  select * from versions
  union all by name
  select * exclude (dbt_horizon, dbt_back, dbt_open) replace (
    case when not dbt_open then dbt_valid_to when dbt_is_deleted = 'True' then dbt_back else dbt_horizon end as dbt_valid_to
  )
  from older
  union all by name
  select * exclude (dbt_horizon, dbt_back, dbt_open) replace (
    {{ snapshot_hash_arguments(key + ['dbt_horizon']) }} as dbt_scd_id,
    dbt_horizon as dbt_updated_at,
    dbt_horizon as dbt_valid_from,
    dbt_back as dbt_valid_to,
    'True' as dbt_is_deleted
  )
  from older
  where dbt_open and dbt_is_deleted = 'False' and dbt_back is distinct from dbt_horizon
{% endmacro %}


{% macro icewake_same_key(key, left, right) %}
  {% for column in key %}{{ left }}.{{ column }} is not distinct from {{ right }}.{{ column }}{{ ' and ' if not loop.last }}{% endfor %}
{% endmacro %}
