package referee;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.Config;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ConfigEntry.ConfigSource;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.quota.ClientQuotaFilter;

/** Dynamic configs and client quotas. A JSON null as a value deletes. */
final class Configs {
    private final Admin admin;
    private final Topics topics;

    Configs(Admin admin, Topics topics) {
        this.admin = admin;
        this.topics = topics;
    }

    Map<String, String> of(JsonNode name) throws Exception {
        ConfigResource resource = resource(name);
        var described = Topics.onceKnown(() -> admin.describeConfigs(List.of(resource)).all().get());
        return own(resource, described.get(resource));
    }

    void alter(JsonNode resource, String key, JsonNode value) throws Exception {
        var type = value.isNull() ? AlterConfigOp.OpType.DELETE : AlterConfigOp.OpType.SET;
        var change = new AlterConfigOp(new ConfigEntry(key, value.textValue()), type);
        admin.incrementalAlterConfigs(Map.of(resource(resource), List.of(change))).all().get();
    }

    Double quota(Map<String, String> entity, String key) throws Exception {
        return quotas().getOrDefault(new ClientQuotaEntity(entity), Map.of()).get(key);
    }

    void alterQuota(Map<String, String> entity, String key, JsonNode value) throws Exception {
        var change = new ClientQuotaAlteration.Op(key, value.isNull() ? null : value.asDouble());
        var alteration = new ClientQuotaAlteration(new ClientQuotaEntity(entity), List.of(change));
        admin.alterClientQuotas(List.of(alteration)).all().get();
    }

    Map<String, String> throttles() throws Exception {
        var throttles = new TreeMap<String, String>();
        Topics.onceKnown(() -> admin.describeConfigs(everyResource()).all().get()).forEach((resource, config) -> {
            String kind = resource.type().name().toLowerCase(Locale.ROOT);
            String owner = kind + " " + (resource.isDefault() ? "default" : resource.name());
            own(resource, config).forEach((key, value) -> {
                if (key.contains(".throttled.") || key.equals("replica.alter.log.dirs.io.max.bytes.per.second")) {
                    throttles.put(owner + " " + key, value);
                }
            });
        });
        quotas().forEach((entity, quotas) -> quotas.forEach((key, value) ->
            throttles.put("quota " + new TreeMap<>(entity.entries()) + " " + key, value.toString())));
        return throttles;
    }

    private List<ConfigResource> everyResource() throws Exception {
        var resources = new ArrayList<>(List.of(new ConfigResource(ConfigResource.Type.BROKER, "")));
        topics.brokers().forEach(id -> resources.add(new ConfigResource(ConfigResource.Type.BROKER, id.toString())));
        topics.names().forEach(name -> resources.add(new ConfigResource(ConfigResource.Type.TOPIC, name)));
        return resources;
    }

    private Map<ClientQuotaEntity, Map<String, Double>> quotas() throws Exception {
        return admin.describeClientQuotas(ClientQuotaFilter.all()).entities().get();
    }

    /** What is set on the resource itself, rather than inherited. */
    private static Map<String, String> own(ConfigResource resource, Config config) {
        ConfigSource source = resource.type() == ConfigResource.Type.TOPIC ? ConfigSource.DYNAMIC_TOPIC_CONFIG
            : resource.isDefault() ? ConfigSource.DYNAMIC_DEFAULT_BROKER_CONFIG : ConfigSource.DYNAMIC_BROKER_CONFIG;
        var values = new TreeMap<String, String>();
        config.entries().stream().filter(entry -> entry.source() == source)
            .forEach(entry -> values.put(entry.name(), String.valueOf(entry.value())));
        return values;
    }

    private static ConfigResource resource(JsonNode name) {
        return new ConfigResource(ConfigResource.Type.valueOf(name.get("type").asText()), name.get("name").asText());
    }
}
