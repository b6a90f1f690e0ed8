//! A VMAF model: a support vector regression over VIF, ADM and motion, from libvmaf's JSON.

use crate::define::{adm, vif};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use undula_format::{Error, ErrorKind, Result};

const USUAL_FILE: &str = "vmaf_v0.6.1.json";
const USUAL_FOLDERS: [&str; 6] = [
    "/usr/local/share/model",
    "/usr/share/model",
    "/usr/local/share/vmaf/model",
    "/usr/share/vmaf/model",
    "/usr/local/share/libvmaf/model",
    "/opt/homebrew/share/libvmaf/model",
];

/// In the order that [`Model::predict`] takes them.
const FEATURES: [&str; 6] = ["vif_scale0", "vif_scale1", "vif_scale2", "vif_scale3", "adm2", "motion2"];

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// For each of its inputs: the feature, a slope and an intercept.
    inputs: Vec<(usize, f64, f64)>,
    /// The slope and the intercept that lead from a score to its output.
    output: (f64, f64),
    /// Each with its weight.
    vectors: Vec<(f64, Vec<f64>)>,
    gamma: f64,
    rho: f64,
    clip: [f64; 2],
    pub(crate) vif_gain_limit: f32,
    pub(crate) adm_gain_limit: f32,
}

#[derive(Deserialize)]
struct File {
    model_dict: Fields,
}

#[derive(Deserialize)]
struct Fields {
    model: String,
    model_type: String,
    norm_type: String,
    feature_names: Vec<String>,
    slopes: Vec<f64>,
    intercepts: Vec<f64>,
    score_clip: Option<[f64; 2]>,
    #[serde(default)]
    feature_opts_dicts: Vec<BTreeMap<String, serde_json::Value>>,
    #[serde(default)]
    score_transform: serde_json::Value,
}

fn invalid(cause: impl Display) -> Error {
    Error::refused(format_args!("not a VMAF model in libvmaf's JSON: {cause}"))
}

fn unsupported(what: impl Display) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("not supported: a VMAF model with {what}"))
}

impl Model {
    /// The file that `UNDULA_VMAF_MODEL` names, or else libvmaf's default model from its usual folders.
    pub fn find() -> Result<Self> {
        let usual = || USUAL_FOLDERS.iter().map(|folder| Path::new(folder).join(USUAL_FILE)).find(|path| path.exists());
        let missing = || {
            let message = format!(
                "vmaf needs a model: get {USUAL_FILE} from https://github.com/Netflix/vmaf/tree/master/model, and \
                 name it with --model or UNDULA_VMAF_MODEL, or put it in {}",
                USUAL_FOLDERS[0]
            );
            Error::refused(message)
        };
        Self::read(std::env::var_os("UNDULA_VMAF_MODEL").map(PathBuf::from).or_else(usual).ok_or_else(missing)?)
    }

    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let model = std::fs::read(&path).map_err(Error::from).and_then(|json| Self::parse(&json));
        model.map_err(|error| Error::new(error.kind(), format_args!("{}: {error}", path.as_ref().display())))
    }

    pub fn parse(json: &[u8]) -> Result<Self> {
        let fields = serde_json::from_slice::<File>(json).map_err(invalid)?.model_dict;
        let count = fields.feature_names.len();
        if fields.model_type != "LIBSVMNUSVR" || fields.norm_type != "linear_rescale" {
            return Err(unsupported(format_args!("the types {} and {}", fields.model_type, fields.norm_type)));
        }
        if fields.score_transform["enabled"] == true {
            return Err(unsupported("a score transform"));
        }
        if fields.slopes.len() != count + 1 || fields.intercepts.len() != count + 1 || fields.slopes[0] == 0.0 {
            return Err(invalid("its slopes and intercepts do not suit its features"));
        }
        let (mut inputs, mut limits) = (Vec::new(), [None; 2]);
        for (index, name) in fields.feature_names.iter().enumerate() {
            let feature = FEATURES.iter().position(|known| *name == format!("VMAF_integer_feature_{known}_score"));
            let feature = feature.ok_or_else(|| unsupported(format_args!("the feature {name}")))?;
            let (mut limit, kind) = (None, feature.saturating_sub(vif::SCALES - 1));
            for (option, value) in fields.feature_opts_dicts.get(index).into_iter().flatten() {
                let is_known = ["vif_enhn_gain_limit", "adm_enhn_gain_limit"].get(kind) == Some(&option.as_str());
                let value = value.as_f64().filter(|value| is_known && (1.0..=100.0).contains(value));
                limit = Some(value.ok_or_else(|| unsupported(format_args!("the option {option}")))? as f32);
            }
            if limits.get_mut(kind).is_some_and(|shared| *shared.get_or_insert(limit) != limit) {
                return Err(unsupported("gain limits that differ between scales"));
            }
            inputs.push((feature, fields.slopes[index + 1], fields.intercepts[index + 1]));
        }
        let (header, vectors) = fields.model.split_once("\nSV\n").ok_or_else(|| invalid("it has no vectors"))?;
        let setting = |key: &str| header.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        if setting("kernel_type") != Some("rbf") {
            return Err(unsupported("a kernel other than rbf"));
        }
        let number = |key| setting(key).and_then(|text| text.parse().ok()).ok_or_else(|| invalid(format!("no {key}")));
        let vectors = vectors.lines().map(|line| parse_vector(line, count)).collect::<Option<_>>();
        Ok(Self {
            inputs,
            output: (fields.slopes[0], fields.intercepts[0]),
            vectors: vectors.ok_or_else(|| invalid("a support vector is damaged"))?,
            gamma: number("gamma")?,
            rho: number("rho")?,
            clip: fields.score_clip.unwrap_or([f64::MIN, f64::MAX]),
            vif_gain_limit: limits[0].flatten().unwrap_or(vif::GAIN_LIMIT),
            adm_gain_limit: limits[1].flatten().unwrap_or(adm::GAIN_LIMIT),
        })
    }

    /// From the four scales of VIF, ADM and motion.
    pub(crate) fn predict(&self, features: [f64; FEATURES.len()]) -> f64 {
        let point: Vec<_> =
            self.inputs.iter().map(|&(at, slope, intercept)| features[at] * slope + intercept).collect();
        let distance = |vector: &[f64]| vector.iter().zip(&point).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
        let sum: f64 = self.vectors.iter().map(|(weight, at)| weight * (-self.gamma * distance(at)).exp()).sum();
        ((sum - self.rho - self.output.1) / self.output.0).max(self.clip[0]).min(self.clip[1])
    }
}

/// A weight, then `index:value` for each coordinate that is not zero, counted from 1.
fn parse_vector(line: &str, count: usize) -> Option<(f64, Vec<f64>)> {
    let (mut words, mut vector) = (line.split_whitespace(), vec![0.0; count]);
    let weight = words.next()?.parse().ok()?;
    for word in words {
        let (index, value) = word.split_once(':')?;
        *vector.get_mut(index.parse::<usize>().ok()?.checked_sub(1)?)? = value.parse().ok()?;
    }
    Some((weight, vector))
}
