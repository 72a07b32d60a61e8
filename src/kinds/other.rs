//! The kinds with too little about them for a file of their own.

use super::Kind;
use super::definition::CUSTOM;
use super::selectors::{Form, Scope, Selected, Style};
use crate::model::object::items;

const ISTIO: Kind = Kind {
    group: "security.istio.io",
    selectors: &["spec.selector"],
    selector_style: Style { form: Form::MatchLabels, ..Style::USUAL },
    ..CUSTOM
};
const ISTIO_PROXY: Kind = Kind {
    group: "networking.istio.io",
    selectors: &["spec.workloadSelector.labels"],
    selector_style: Style::MAP,
    ..CUSTOM
};

const POD_MONITOR: Kind = Kind {
    group: "monitoring.coreos.com",
    selectors: &["spec.selector"],
    selector_style: Style {
        scope: |spec| match spec["namespaceSelector"]["any"].as_bool() {
            Some(true) => Some(Scope::Any),
            _ => Scope::named(items(spec, "/namespaceSelector/matchNames")),
        },
        ..Style::USUAL
    },
    ..CUSTOM
};
const SERVICE_MONITOR: Kind =
    Kind { selector_style: Style { target: Selected::Services, ..POD_MONITOR.selector_style }, ..POD_MONITOR };

pub(super) const KINDS: &[Kind] = &[
    Kind { group: "policy", name: "PodDisruptionBudget", selectors: &["spec.selector"], ..Kind::PLAIN },
    Kind {
        group: "networking.k8s.io",
        name: "NetworkPolicy",
        selectors: &["spec.podSelector", "spec.ingress[*].from[*].podSelector", "spec.egress[*].to[*].podSelector"],
        ..Kind::PLAIN
    },
    Kind { name: "PodMonitor", ..POD_MONITOR },
    Kind { name: "ServiceMonitor", ..SERVICE_MONITOR },
    Kind { group: "operator.victoriametrics.com", name: "VMPodScrape", ..POD_MONITOR },
    Kind { group: "operator.victoriametrics.com", name: "VMServiceScrape", ..SERVICE_MONITOR },
    Kind { group: "monitoring.googleapis.com", name: "PodMonitoring", ..POD_MONITOR },
    Kind {
        group: "cilium.io",
        name: "CiliumNetworkPolicy",
        selectors: &[
            "spec.endpointSelector",
            "spec.ingress[*].fromEndpoints[*]",
            "spec.egress[*].toEndpoints[*]",
            "spec.ingressDeny[*].fromEndpoints[*]",
            "spec.egressDeny[*].toEndpoints[*]",
        ],
        ..CUSTOM
    },
    Kind { name: "AuthorizationPolicy", ..ISTIO },
    Kind { name: "PeerAuthentication", ..ISTIO },
    Kind { name: "RequestAuthentication", ..ISTIO },
    Kind { group: "telemetry.istio.io", name: "Telemetry", ..ISTIO },
    Kind { name: "Sidecar", ..ISTIO_PROXY },
    Kind { name: "EnvoyFilter", ..ISTIO_PROXY },
];
