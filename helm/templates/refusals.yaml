{{/* Values that cannot work together. This renders nothing. */}}

{{/* Takes (list WHERE VALUES COUNT NAME_OF_COUNT). A process needs 250 MB before it runs a statement. */}}
{{- define "icewake.requireMemory" -}}
{{- $own := index . 1 -}}
{{- $each := include "icewake.bytes" $own.memoryLimit | int64 -}}
{{- if lt $each 64000000 -}}
{{- fail (printf "The memoryLimit of %s must be at least 64MB." (first .)) -}}
{{- end -}}
{{- with dig "limits" "memory" "" $own.resources -}}
{{- $needed := add 250000000 (mul (index $ 2) (add $each 250000000)) -}}
{{- if gt $needed (include "icewake.bytes" . | int64) -}}
{{- fail (printf "The memory limit of %s is %v, but %s %v with a memoryLimit of %s needs %dMi. Raise resources.limits.memory, or lower one of the two." (first $) . (last $) (index $ 2) $own.memoryLimit (div (add $needed 1048575) 1048576)) -}}
{{- end -}}
{{- end -}}
{{- end }}

{{- with .Values }}

{{- /* Catalogs */}}
{{- $default := include "icewake.defaultCatalog" $ }}
{{- if and .catalogs .catalogsFile }}
{{- fail "Give catalogs or catalogsFile, not both." }}
{{- else if not (or .catalogs .catalogsFile) }}
{{- fail "Describe your Iceberg catalog under catalogs, or in catalogsFile. With none, each pod would make a SQLite catalog that no other can see." }}
{{- else if not $default }}
{{- fail "Name the catalog to use by default, in defaultCatalog." }}
{{- else if and .catalogs (not (hasKey .catalogs $default)) }}
{{- fail (printf "defaultCatalog is %s, but the catalogs are: %s." $default (keys .catalogs | sortAlpha | join ", ")) }}
{{- end }}
{{- range $name, $catalog := .catalogs }}
{{- $uri := toString ($catalog.properties.uri | default "") | lower }}
{{- if or (hasPrefix "sqlite" $uri) (eq (toString $catalog.properties.type | lower) "in-memory") }}
{{- fail (printf "The catalog %s is in SQLite or in memory, which several pods cannot share. Use a REST catalog, or the SQL catalog on PostgreSQL." $name) }}
{{- end }}
{{- $warehouse := toString ($catalog.properties.warehouse | default "") }}
{{- $folder := regexReplaceAll "^file:/*" $warehouse "/" }}
{{- if hasPrefix "/" $folder }}
{{- $mounted := false }}
{{- range $.Values.extra.volumeMounts }}
{{- $mounted = or $mounted (hasPrefix (printf "%s/" (clean .mountPath)) (printf "%s/" (clean $folder))) }}
{{- end }}
{{- if not $mounted }}
{{- fail (printf "The catalog %s keeps its tables in %s, a folder that each pod has to itself. Use object storage, or mount a shared volume there by extra.volumeMounts." $name $warehouse) }}
{{- end }}
{{- end }}
{{- range $property, $_ := $catalog.secretProperties }}
{{- if contains "_" (print $name $property) }}
{{- fail (printf "The property %s of the catalog %s cannot come from a Secret, since pyiceberg reads _ in a variable's name as -. Rename the catalog, or use catalogsFile." $property $name) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Coordinators and workers */}}
{{- include "icewake.requireMemory" (list "the coordinator" .coordinator .coordinator.querySlots "querySlots") }}
{{- if not .warehouses }}
{{- fail "With no warehouses there are no workers, and no task would run. List at least one." }}
{{- end }}
{{- range $name, $own := include "icewake.warehouses" $ | fromYaml }}
{{- include "icewake.requireMemory" (list (print "the warehouse " $name) $own $own.concurrency "concurrency") }}
{{- if $own.autoscaling.enabled }}
{{- if not (and $.Values.keda.prometheus $.Values.monitoring.serviceMonitor) }}
{{- fail (printf "The warehouse %s scales by the coordinators' metrics. Set keda.prometheus, and monitoring.serviceMonitor." $name) }}
{{- else if gt (int $own.autoscaling.minReplicas) (int $own.autoscaling.maxReplicas) }}
{{- fail (printf "The warehouse %s has a minReplicas above its maxReplicas." $name) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Redis */}}
{{- if regexMatch "^[^/]*//[^/@:]*:.*@|[?&](sentinel_)?password=" .redis.url }}
{{- fail "redis.url holds a password, which anyone who can list pods could read. Put it in a Secret, and name that in redis.password or redis.sentinelPassword." }}
{{- else if and .redis.sentinelPassword (not (contains "sentinel://" .redis.url)) }}
{{- fail "redis.sentinelPassword is set, but redis.url is no Sentinel URL." }}
{{- else if and .redis.tlsSecret (not (hasPrefix "rediss" .redis.url)) }}
{{- fail "redis.tlsSecret is set, but redis.url does not start with rediss. The chart's own Redis has no TLS." }}
{{- else if and (contains "/etc/redis-tls" .redis.url) (not .redis.tlsSecret) }}
{{- fail "redis.url names a file in /etc/redis-tls. Name the Secret that holds it, in redis.tlsSecret." }}
{{- end }}

{{- /* Ray */}}
{{- if eq .ray.mode "external" }}
{{- if not (and .ray.address .ray.token) }}
{{- fail "An external Ray needs ray.address and ray.token." }}
{{- end }}
{{- else if .ray.address }}
{{- fail "ray.address is set, but ray.mode is not external." }}
{{- end }}

{{- /* The network */}}
{{- if and .ingress.enabled (not .ingress.host) }}
{{- fail "The Ingress needs ingress.host." }}
{{- else if and .ingress.flowerHost (not .flower.enabled) }}
{{- fail "ingress.flowerHost is set, but flower.enabled is not." }}
{{- else if and .ingress.flowerHost (eq .ingress.flowerHost .ingress.host) }}
{{- fail "ingress.flowerHost must differ from ingress.host." }}
{{- end }}
{{- if .networkPolicy.enabled }}
{{- if and (or .ingress.enabled (ne .service.type "ClusterIP")) (not .networkPolicy.clients) }}
{{- fail "The network policy would shut out your ingress controller or load balancer. List it in networkPolicy.clients." }}
{{- else if and .monitoring.serviceMonitor (not .networkPolicy.scrapers) }}
{{- fail "The network policy would shut out Prometheus. List it in networkPolicy.scrapers." }}
{{- else if and (eq .ray.mode "external") (not .networkPolicy.rayNodes) }}
{{- fail "The network policy would shut out Ray's nodes, which call back. List them in networkPolicy.rayNodes." }}
{{- end }}
{{- end }}
{{- if and .serviceAccount.annotations (not .serviceAccount.create) }}
{{- fail "serviceAccount.annotations are for an account that the chart creates. Annotate your own yourself." }}
{{- end }}

{{- end }}
