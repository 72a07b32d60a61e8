//! The parameters that an ApplicationSet's generators give.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::syntax::{Syntax, flat, normalize};
use super::{MAX_GENERATED, git};
use crate::host::argocd::application::{IN_CLUSTER, IN_CLUSTER_SERVER};
use crate::host::argocd::source::FindRevision;
use crate::kinds::secret;
use crate::manifest;
use crate::model::labels::{self, Selector};
use crate::model::object::{items, merge, text};

pub(super) struct Generators<'a, F> {
    pub(super) syntax: Syntax,
    pub(super) find: &'a F,
    pub(super) clusters: &'a dyn Fn() -> Result<Vec<Value>>,
}

impl<F: FindRevision> Generators<'_, F> {
    /// `outer` has the parameters of the matrix generator before this one.
    pub(super) fn parameters(&self, generator: &Value, outer: &Value) -> Result<Vec<Value>> {
        let mut kinds = generator.as_object().into_iter().flatten().filter(|(key, _)| *key != "selector");
        let (kind, settings) = kinds.next().context("one of its generators is empty")?;
        let mut all = match kind.as_str() {
            "list" => self.list(settings)?,
            "git" => self.with_values(git::parameters(settings, self.syntax, self.find)?, settings, outer)?,
            "clusters" => self.clusters(settings, outer)?,
            "matrix" => self.matrix(items(settings, "/generators"), outer)?,
            "merge" => self.merge(settings, outer)?,
            other => bail!("its {other} generator asks a service that holdfast does not"),
        };
        if let Some(selector) = generator.get("selector").filter(|selector| selector.is_object()) {
            all.retain(|parameters| labels::selects(selector, &flat(parameters)));
        }
        Ok(all)
    }

    fn list(&self, settings: &Value) -> Result<Vec<Value>> {
        let mut all = items(settings, "/elements").to_vec();
        let more = manifest::parse(text(settings, "/elementsYaml")).context("its elementsYaml")?;
        all.extend(more.iter().flat_map(|list| items(list, "")).cloned());
        ensure!(all.iter().all(Value::is_object), "an element of its list is not a mapping");
        Ok(all.into_iter().map(|element| self.syntax.shape(element)).collect())
    }

    fn clusters(&self, settings: &Value, outer: &Value) -> Result<Vec<Value>> {
        let selector = Selector::read(&settings["selector"]);
        let mut all = Vec::new();
        for cluster in (self.clusters)()?.iter().filter(|cluster| selector.selects(&labels::labels(cluster))) {
            let data = secret::values(cluster);
            let value = |key: &str| data.get(key).map(|bytes| String::from_utf8_lossy(bytes)).unwrap_or_default();
            let mut parameters = cluster_parameters(&value("name"), &value("server"), &value("project"));
            let maps = ["labels", "annotations"].into_iter();
            parameters["metadata"] =
                maps.filter_map(|map| Some((map, cluster["metadata"].get(map)?.clone()))).collect();
            all.push(parameters);
        }
        // The cluster that Argo CD runs in needs no Secret, and then has no labels.
        if selector.query().is_empty() && all.iter().all(|cluster| cluster["server"] != IN_CLUSTER_SERVER) {
            all.push(cluster_parameters(IN_CLUSTER, IN_CLUSTER_SERVER, ""));
        }
        let all = self.with_values(all.into_iter().map(|own| self.syntax.shape(own)).collect(), settings, outer)?;
        Ok(if settings["flatList"] == true { vec![json!({"clusters": all})] } else { all })
    }

    /// Adds a generator's `values`, which are templates of the other parameters.
    fn with_values(&self, mut all: Vec<Value>, settings: &Value, outer: &Value) -> Result<Vec<Value>> {
        let Some(values) = settings.get("values").filter(|values| values.is_object()) else { return Ok(all) };
        let known = Vec::from_iter(all.iter().map(|own| merged(own, outer)));
        let filled = self.syntax.fill(&Vec::from_iter(known.iter().map(|parameters| (values, parameters))))?;
        for (parameters, values) in all.iter_mut().zip(filled) {
            merge(parameters, &self.syntax.shape(json!({"values": values})));
        }
        Ok(all)
    }

    fn matrix(&self, generators: &[Value], outer: &Value) -> Result<Vec<Value>> {
        let [first, second] = generators else { bail!("its matrix needs exactly two generators") };
        let firsts = self.parameters(first, outer)?;
        // Its `values` wait for its own parameters.
        let mut second = second.clone();
        let values = take_values(&mut second);
        let seconds = self.syntax.fill(&Vec::from_iter(firsts.iter().map(|parameters| (&second, parameters))))?;
        let mut all = Vec::new();
        for (one, mut second) in firsts.iter().zip(seconds) {
            merge(&mut second, &values);
            for other in self.parameters(&second, &merged(outer, one))? {
                if self.syntax == Syntax::Plain
                    && let Some(key) = flat(one).keys().find(|key| other.get(key).is_some_and(|own| *own != one[key]))
                {
                    bail!("both generators of its matrix give the parameter {key}");
                }
                all.push(merged(&other, one));
            }
            ensure!(all.len() <= MAX_GENERATED, "its matrix has more entries than the limit of {MAX_GENERATED}");
        }
        Ok(all)
    }

    fn merge(&self, settings: &Value, outer: &Value) -> Result<Vec<Value>> {
        let keys = Vec::from_iter(items(settings, "/mergeKeys").iter().filter_map(Value::as_str));
        let mut keyed = Vec::new();
        for generator in items(settings, "/generators") {
            let mut by_key = BTreeMap::new();
            for parameters in self.parameters(generator, outer)? {
                let key = Value::from_iter(keys.iter().map(|key| parameters[key].clone())).to_string();
                ensure!(by_key.insert(key.clone(), parameters).is_none(), "its merge has the key {key} twice");
            }
            keyed.push(by_key);
        }
        ensure!(!keys.is_empty() && keyed.len() > 1, "its merge needs keys and two generators");
        let mut all = keyed.remove(0);
        for (key, overrides) in keyed.iter().flatten() {
            if let Some(parameters) = all.get_mut(key) {
                merge(parameters, overrides);
            }
        }
        Ok(all.into_values().collect())
    }
}

fn cluster_parameters(name: &str, server: &str, project: &str) -> Value {
    json!({"name": name, "nameNormalized": normalize(name), "server": server, "project": project})
}

fn merged(base: &Value, over: &Value) -> Value {
    let mut all = base.clone();
    merge(&mut all, over);
    all
}

/// Takes a generator's `values` out of it, as a generator with nothing else.
fn take_values(generator: &mut Value) -> Value {
    let mut taken = json!({});
    for kind in ["git", "clusters"] {
        if let Some(values) = generator.get_mut(kind).and_then(|own| own.as_object_mut()?.remove("values")) {
            taken[kind] = json!({"values": values});
        }
    }
    taken
}
