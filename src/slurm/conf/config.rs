//! Reads a conf's files into a [`Conf`], and builds the cluster that it describes.

use std::path::{Path, PathBuf};

use super::definitions::{DefinitionReader, Definitions, OpenPartition};
use super::diagnostics::Diagnostics;
use super::files::FileReader;
use super::limits::MAX_YAML_BYTES;
use super::line::Pair;
use super::pair_set::PairSet;
use super::parameters::{ConfFile, Parameters};
use super::topology::{MissingTopology, Topologies};
use super::topology_units::set_topologies;
use super::topology_yaml::read_yaml;
use super::{keys, settings, unsupported};
use crate::input;
use crate::model::{Cluster, License, Settings};
use crate::problem::{Level, Place, Problem, Result};
use crate::slurm::release;
use crate::slurm::units;

/// A cluster's configuration. The default is an empty one.
#[derive(Clone, Debug, Default)]
pub struct Conf {
    path: Option<PathBuf>,
    pub(super) parameters: Parameters,
    pub(super) definitions: Definitions,
    /// The diagnostics from reading the files and `--set`. `derive` adds its own to a copy.
    file_diagnostics: Diagnostics,

    // `derive` computes the remaining fields from those above.
    pub(super) settings: Settings,
    licenses: Vec<License>,
    pub(super) topology: Topologies,
    pub(super) diagnostics: Diagnostics,
}

impl Conf {
    /// Reads a conf and the hetplan.conf beside it, and fails with the first error.
    #[cfg(test)]
    pub fn read(path: &Path) -> Result<Self> {
        let conf = Self::inspect(path);
        conf.first_error().map(|()| conf)
    }

    /// Reads them past any errors, which are then among the diagnostics.
    #[cfg(any(test, fuzzing))]
    pub fn inspect(path: &Path) -> Self {
        Self::from_files(path, None)
    }

    /// Adds a hetplan.conf of any name, which cannot define nodes or partitions.
    pub fn add_own_file(&mut self, path: &Path) -> Result<()> {
        let (parameters, mut seen) = (&mut self.parameters, PairSet::default());
        FileReader::beside(path).read(path, &mut self.file_diagnostics, &mut |pairs, diagnostics| {
            parameters.add_key(&pairs, ConfFile::Hetplan, &mut seen, diagnostics)
        })?;
        self.derive();
        self.first_error()
    }

    /// `own` is the hetplan.conf, which may be `path` itself. By default it lies beside `path`.
    pub(super) fn from_files(path: &Path, own: Option<&Path>) -> Self {
        let beside = path.with_file_name("hetplan.conf");
        let own = own.or_else(|| beside.exists().then_some(beside.as_path()));
        let mut conf = Self { path: Some(path.to_owned()), ..Self::default() };
        let (mut files, mut definitions) = (FileReader::beside(path), DefinitionReader::default());
        let mut diagnostics = Diagnostics::default();
        for file in std::iter::once(path).chain(own.filter(|&own| own != path)) {
            let kind = if Some(file) == own || file.ends_with("hetplan.conf") {
                ConfFile::Hetplan
            } else {
                ConfFile::Slurm
            };
            let mut seen = PairSet::default();
            let outcome = files.read(file, &mut diagnostics, &mut |pairs, diagnostics| match &pairs[..] {
                [first, ..] if DefinitionReader::takes(first) => definitions.add(pairs, diagnostics),
                _ => conf.parameters.add_key(&pairs, kind, &mut seen, diagnostics),
            });
            diagnostics.ok_or_report(outcome);
        }
        conf.definitions = definitions.finish(&mut diagnostics);
        conf.file_diagnostics = diagnostics;
        conf.derive();
        conf
    }

    /// Reads the `Key = value` pairs of `scontrol show config`. `origin` names them in messages.
    pub fn from_pairs<'a>(origin: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let mut conf = Self::default();
        conf.parameters.release =
            pairs.iter().filter(|pair| pair.0 == "SLURM_VERSION").find_map(|pair| release::parse(pair.1));
        conf.parameters.keys = PairSet::from_scontrol(origin, pairs, &keys::CLUSTER);
        conf.derive();
        conf.first_error().map(|()| conf)
    }

    /// Takes the defaults of this release, such as `22.05.8`, for what the conf leaves out.
    pub fn set_version(&mut self, version: &str) {
        self.parameters.release = release::parse(version).or(self.parameters.release);
        self.derive();
    }

    /// Overrides a key, or one option of `SchedulerParameters` or `PreemptParameters`.
    pub fn set(&mut self, assignment: &str) -> Result<()> {
        self.parameters.set(assignment, &mut self.file_diagnostics)?;
        self.derive();
        self.first_error()
    }

    /// Overrides a key of hetplan.conf that Slurm does not know.
    pub fn set_own(&mut self, key: &str, value: &str) {
        let origin = format!("--set {}", crate::slurm::units::quoted(&format!("{key}={value}")));
        self.parameters.own_keys.insert(Pair::given(&origin, key, value));
    }

    /// The file that was read.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Returns the value of a key of slurm.conf or hetplan.conf. The key may be in any letter case.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.pair(key).map(Pair::value)
    }

    /// Returns the file and line of a key's value.
    pub fn place(&self, key: &str) -> Option<Place> {
        self.pair(key).map(Pair::place)
    }

    /// Builds a problem that points at a key's value, or at the file if the key is absent.
    pub fn problem_at(&self, key: &str, level: Level, cause: impl Into<String>) -> Problem {
        match self.place(key) {
            Some(place) => Problem { place: Some(Box::new(place)), ..Problem::new(level, cause) },
            None => self.in_file(Problem::new(level, cause)),
        }
    }

    /// Lists the keys of hetplan.conf that Slurm does not know. The caller must refuse unknown ones.
    pub fn own_keys(&self) -> impl Iterator<Item = &str> {
        self.parameters.own_keys.pairs().iter().map(Pair::key)
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Builds the cluster that the conf describes, which has no jobs.
    pub fn cluster(&self) -> Cluster {
        let (mut cluster, nodes) = (self.cluster_without_topology(false), &self.definitions.nodes);
        set_topologies(&mut cluster, self.topology.resolve(nodes), nodes);
        cluster
    }

    /// The cluster before its topologies are set. If they are `given_elsewhere`, no topology.conf is missed.
    pub fn cluster_without_topology(&self, given_elsewhere: bool) -> Cluster {
        self.build_cluster(self.topology.missing().filter(|_| !given_elsewhere))
    }

    fn build_cluster(&self, missing: Option<MissingTopology>) -> Cluster {
        Cluster {
            settings: Settings { unmodelled: self.unsupported(missing), ..self.settings.clone() },
            nodes: self.definitions.nodes.clone(),
            partitions: self.definitions.partitions.clone().into(),
            licenses: self.licenses.clone(),
            notes: unsupported::list_notes(&self.parameters, self.path(), missing),
            ..Cluster::default()
        }
    }

    pub fn topologies(&self) -> &Topologies {
        &self.topology
    }

    /// The partitions that take in nodes which the conf does not define.
    pub fn open_partitions(&self) -> &[OpenPartition] {
        &self.definitions.open_partitions
    }

    /// Returns the errors, and the warnings that a value is not taken as written. Every command shows
    /// these.
    pub fn diagnostics(&self) -> &[Problem] {
        &self.diagnostics.reported
    }

    fn pair(&self, key: &str) -> Option<&Pair> {
        self.parameters.keys.get(key).or(self.parameters.own_keys.get(key))
    }

    pub(super) fn in_file(&self, problem: Problem) -> Problem {
        self.path.iter().fold(problem, |problem, path| problem.in_file(path.display()))
    }

    fn unsupported(&self, missing: Option<MissingTopology>) -> Vec<String> {
        unsupported::list_unsupported(&self.parameters, &self.definitions, missing)
    }

    pub(super) fn first_error(&self) -> Result<()> {
        self.diagnostics().iter().find(|problem| problem.level == Level::Error).cloned().map_or(Ok(()), Err)
    }

    fn read_topologies(&self, diagnostics: &mut Diagnostics) -> Result<Topologies> {
        let yaml = self.path().map(|conf| conf.with_file_name("topology.yaml")).filter(|path| path.exists());
        let Some(path) = yaml else {
            let plugin = self.parameters.keys.plugin("TopologyPlugin");
            return Topologies::read(self.path(), plugin.as_deref(), diagnostics);
        };
        let text =
            input::read_text(&path, MAX_YAML_BYTES).map_err(|error| Problem::io("read", &path, &error))?;
        read_yaml(&path.display().to_string(), &text)
    }

    fn derive(&mut self) {
        let mut diagnostics = self.file_diagnostics.clone();
        self.settings = settings::read_settings(&self.parameters, &mut diagnostics);
        let licenses = diagnostics.given(self.parameters.keys.read("Licenses", units::license_list));
        let license = |(name, total)| License { name, total, used_elsewhere: 0 };
        self.licenses = licenses.into_iter().flatten().map(license).collect();
        let topology = self.read_topologies(&mut diagnostics);
        self.topology = diagnostics.ok_or_report(topology).unwrap_or_default();
        self.settings.unmodelled = self.unsupported(self.topology.missing());
        self.diagnostics = diagnostics;
    }
}
