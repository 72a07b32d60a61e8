//! URLs as Go's `net/url` splits them. A WHATWG parser would lower the host's case and drop a default port.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::CallResult;
use crate::cel::value::Val;
use crate::cel::{Budget, Fault};

#[derive(Default, PartialEq)]
pub(in crate::cel) struct Url {
    scheme: String,
    user: String,
    host: String,
    path: String,
    query: String,
    fragment: String,
    /// What follows the scheme if no slash does, as in `mailto:a`.
    opaque: String,
}

pub(super) fn call<'a>(name: &str, args: &[Val<'a>], budget: &Budget) -> CallResult<'a> {
    Ok(Some(match (name, args) {
        ("isURL", [Val::Str(text)]) => Val::Bool(Url::parse(text).is_some()),
        ("url", [Val::Str(text)]) => Val::Url(Rc::new(Url::parse(text).ok_or(Fault::Runtime("not a URL"))?)),
        ("getScheme", [Val::Url(url)]) => Val::text(&url.scheme),
        ("getHost", [Val::Url(url)]) => Val::text(&url.host),
        ("getHostname", [Val::Url(url)]) => Val::text(url.host_and_port().0.trim_matches(['[', ']'])),
        ("getPort", [Val::Url(url)]) => Val::text(url.host_and_port().1),
        ("getEscapedPath", [Val::Url(url)]) => Val::text(&escape(&url.path)),
        ("getQuery", [Val::Url(url)]) => {
            let mut query: BTreeMap<String, Vec<Val>> = BTreeMap::new();
            for (key, value) in form_urlencoded::parse(url.query.as_bytes()) {
                budget.spend_items(4)?;
                query.entry(key.into_owned()).or_default().push(Val::text(&value));
            }
            Val::Map(Rc::new(query.into_iter().map(|(key, values)| (Val::text(&key), Val::list(values))).collect()))
        }
        _ => return Ok(None),
    }))
}

impl Url {
    /// Takes what `ParseRequestURI` takes: an absolute URL or an absolute path.
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let is_scheme =
            |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic()) && made_of(name, "+-.") && name.is_ascii();
        let (scheme, rest) = rest.split_once(':').filter(|(name, _)| is_scheme(name)).unwrap_or(("", rest));
        let mut url = Self {
            scheme: scheme.to_ascii_lowercase(),
            query: query.into(),
            fragment: fragment.into(),
            ..Self::default()
        };
        if !rest.starts_with('/') {
            url.opaque = rest.into();
            return (!scheme.is_empty() || text == "*").then_some(url);
        }
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        // `ParseRequestURI` knows no fragments, so it would find the `#` in the host.
        if path.is_empty() && text.split('?').next().is_some_and(|start| start.contains('#')) {
            return None;
        }
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        (url.user, url.host, url.path) = (user.into(), host.into(), path.into());
        let (name, port) = url.host_and_port();
        let escaped = |after: &str| after.get(..2).is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()));
        let valid = made_of(user, "-._:~!$&'()*+,;=%@")
            && made_of(name, "-._~!$&'()*+,;=:[]<>\"%")
            && name.starts_with('[') == name.ends_with(']')
            && port.bytes().all(|byte| byte.is_ascii_digit())
            && rest.split('%').skip(1).all(escaped);
        valid.then_some(url)
    }

    fn host_and_port(&self) -> (&str, &str) {
        self.host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((&self.host, ""))
    }

    pub(in crate::cel) fn bytes(&self) -> usize {
        let parts = [&self.scheme, &self.user, &self.host, &self.path, &self.query, &self.fragment, &self.opaque];
        parts.into_iter().map(String::len).sum()
    }
}

fn made_of(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || !c.is_ascii() || marks.contains(c))
}

fn escape(path: &str) -> String {
    let mut escaped = String::new();
    for byte in path.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=:@[]%/".contains(&byte) {
            escaped.push(byte.into());
        } else {
            escaped.push_str(&format!("%{byte:02X}"));
        }
    }
    escaped
}
