//! Which proxy leads to a server, by the rules of Go's `ProxyFromEnvironment`.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

/// The kubeconfig's own proxy, to which `NO_PROXY` does not apply, or else the environment's.
pub(super) fn find(server: &Uri, own: Option<&str>) -> Result<Option<Intercept>, String> {
    let variable = |name: &str| {
        [name, &name.to_lowercase()]
            .into_iter()
            .filter_map(|name| std::env::var(name).ok())
            .find(|value| !value.is_empty())
    };
    let is_plain = server.scheme_str() == Some("http");
    match (own, variable(if is_plain { "HTTP_PROXY" } else { "HTTPS_PROXY" })) {
        (Some(address), _) => parse(server, address).map(Some),
        (None, Some(address)) if !is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) => {
            parse(server, &address).map(Some)
        }
        (None, _) => Ok(None),
    }
}

/// The error does not quote the address, which can hold a password.
fn parse(server: &Uri, address: &str) -> Result<Intercept, String> {
    let proxy = Matcher::builder().all(address).build().intercept(server);
    let is_known =
        |proxy: &Intercept| matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    proxy
        .filter(is_known)
        .ok_or_else(|| "the proxy's address must start with http://, https:// or socks5://".to_owned())
}

/// Loopback is always exempt, which local clusters rely on. An entry that means nothing exempts nothing.
fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let port = format!(":{}", server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 }));
    let exempts = |entry: &str| {
        let entry = entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['[', ']']);
        let pattern = entry.strip_prefix('*').filter(|rest| rest.starts_with('.')).unwrap_or(entry);
        // A leading dot stands for the names below a domain, and not for the domain.
        let is_domain = pattern.strip_prefix('.').is_some_and(|domain| domain.eq_ignore_ascii_case(host));
        entry == "*" || (!is_domain && Matcher::builder().all("proxy").no(pattern).build().intercept(server).is_none())
    };
    host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        || no_proxy.split(',').map(str::trim).any(exempts)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_proxy_exempts_what_go_does() {
        let exempt = |server: &str, list| super::is_exempt(&format!("https://{server}").parse().unwrap(), list);
        for list in ["shop.test", ".shop.test", "*.shop.test", "a, API.shop.test ,", "api.shop.test:6443", "*"] {
            assert!(exempt("api.shop.test:6443", list), "{list}");
        }
        for list in ["", ",", "op.test", ".api.shop.test", "api.shop.test:443", "a api.shop.test", "api.*,<local>"] {
            assert!(!exempt("api.shop.test:6443", list), "{list}");
        }
        for list in ["10.0.0.0/8", "10.1.2.3", "10.1.2.3:443", "*"] {
            assert!(exempt("10.1.2.3", list), "{list}");
        }
        assert!(!exempt("10.1.2.3", "10.*") && exempt("[fd00::1]", "fd00::/8") && exempt("[::1]:6443", ""));
    }
}
