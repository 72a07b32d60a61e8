//! Well-known custom kinds that neither hold data nor deploy other objects.

use crate::model::object::ObjectId;

const ALL: &[&str] = &[];

/// Each group with its harmless kinds.
const HARMLESS: [(&str, &[&str]); 32] = [
    // Monitors
    (
        "monitoring.coreos.com",
        &["ServiceMonitor", "PodMonitor", "PrometheusRule", "Probe", "ScrapeConfig", "AlertmanagerConfig"],
    ),
    ("operator.victoriametrics.com", &["VMServiceScrape", "VMPodScrape", "VMNodeScrape", "VMProbe", "VMRule"]),
    ("monitoring.googleapis.com", ALL),
    ("monitoring.grafana.com", &["PodLogs"]),
    ("grafana.integreatly.org", &["GrafanaDashboard", "GrafanaDatasource"]),
    // Routes and traffic
    ("gateway.networking.k8s.io", ALL),
    ("gateway.envoyproxy.io", ALL),
    ("networking.istio.io", ALL),
    ("security.istio.io", ALL),
    ("telemetry.istio.io", ALL),
    ("traefik.io", ALL),
    ("traefik.containo.us", ALL),
    ("projectcontour.io", ALL),
    ("configuration.konghq.com", ALL),
    ("route.openshift.io", ALL),
    ("networking.gke.io", ALL),
    ("cloud.google.com", &["BackendConfig"]),
    // Policies
    ("cilium.io", &["CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy"]),
    ("policy.linkerd.io", ALL),
    ("kyverno.io", &["PolicyException"]),
    ("constraints.gatekeeper.sh", ALL),
    ("security.openshift.io", ALL),
    // Scalers and rollouts
    ("keda.sh", ALL),
    ("autoscaling.k8s.io", ALL),
    ("argoproj.io", &["Rollout", "AnalysisTemplate"]),
    // What is issued or fetched again
    ("cert-manager.io", ALL),
    ("external-secrets.io", &["ExternalSecret", "SecretStore", "ClusterSecretStore"]),
    ("secrets-store.csi.x-k8s.io", ALL),
    ("source.toolkit.fluxcd.io", ALL),
    ("source.extensions.fluxcd.io", ALL),
    ("notification.toolkit.fluxcd.io", ALL),
    ("image.toolkit.fluxcd.io", ALL),
];

/// Whether deleting an object of this custom kind loses nothing that its manifest could not bring back.
pub(crate) fn is_harmless(id: &ObjectId) -> bool {
    // A CRD's group has a dot. Any other kind was once built in, as PodSecurityPolicy was.
    !id.group.contains('.')
        || HARMLESS.iter().any(|(group, kinds)| *group == id.group && (kinds.is_empty() || kinds.contains(&&*id.kind)))
}
