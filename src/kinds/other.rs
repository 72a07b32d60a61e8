//! The kinds with too little about them for a file of their own.

use super::Kind;
use super::definition::CUSTOM;

const ISTIO: Kind = Kind { group: "security.istio.io", selectors: &["spec.selector"], ..CUSTOM };

pub(super) const KINDS: &[Kind] = &[
    Kind { group: "policy", name: "PodDisruptionBudget", selectors: &["spec.selector"], ..Kind::PLAIN },
    Kind {
        group: "networking.k8s.io",
        name: "NetworkPolicy",
        selectors: &["spec.podSelector", "spec.ingress[*].from[*].podSelector", "spec.egress[*].to[*].podSelector"],
        ..Kind::PLAIN
    },
    Kind { group: "monitoring.coreos.com", name: "PodMonitor", selectors: &["spec.selector"], ..CUSTOM },
    Kind {
        group: "cilium.io",
        name: "CiliumNetworkPolicy",
        selectors: &["spec.endpointSelector", "spec.ingress[*].fromEndpoints[*]", "spec.egress[*].toEndpoints[*]"],
        ..CUSTOM
    },
    Kind { name: "AuthorizationPolicy", ..ISTIO },
    Kind { name: "PeerAuthentication", ..ISTIO },
    Kind { name: "RequestAuthentication", ..ISTIO },
];
