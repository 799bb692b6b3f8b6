//! A launch descriptor (QMD): all that the compute engine is told of one kernel.
//!
//! Layouts: tables/qmd_fields.tsv. The names of the kinds and actions are from the same headers.

use serde::Serialize;

use super::Named;
use super::arguments::Arguments;
use super::effects::Place;
use super::tables::{self, QmdLayout};
use super::uploads::Uploads;

/// The size of the largest version.
const MOST_BYTES: usize = 384;
const KINDS: [&str; 6] =
    ["QUEUE", "GRID_NULL", "GRID_CTA", "GRID_GPC_CGA", "GRID_GPU_CGA", "GRID_GPU_GPC_CGA"];
const QUEUE: u32 = 0;
const GRID_NULL: u32 = 1;
const GRID_CTA: u32 = 2;
const GRID_GPC_CGA: u32 = 3;
const GRID_GPU_CGA: u32 = 4;
const GRID_GPU_GPC_CGA: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Qmd {
    /// The kernel's name, which the descriptor does not hold, where the call that sent it tells.
    pub kernel: Option<String>,
    pub version: &'static str,
    pub kind: Named,
    /// How many times it must be counted down before it goes ahead.
    pub dependences: Option<u32>,
    /// In blocks.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The blocks of a cluster, if it has clusters.
    pub cluster: Option<[u32; 3]>,
    /// For each block: the kernel's own, the launch's, and what the driver reserves.
    pub shared_bytes: u32,
    /// For each thread.
    pub registers: u32,
    /// The kernel's code.
    pub program: Place,
    pub constant_buffers: Vec<ConstantBuffer>,
    /// `None` if constant buffer 0 was not seen to be uploaded.
    pub arguments: Option<Arguments>,
    /// What it writes when it has finished.
    pub releases: Vec<Release>,
    /// The descriptors that it acts on then.
    pub dependents: Vec<Dependent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ConstantBuffer {
    pub index: usize,
    pub place: Place,
    pub length: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Release {
    pub place: Place,
    pub value: u64,
    /// Whether `value` is combined with what is there, and not stored.
    pub reduces: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Dependent {
    pub descriptor: Place,
    pub action: Named,
}

impl Qmd {
    /// The descriptor that was uploaded to `address`, for a compute engine of `class`. `None` unless
    /// it is of a version that the class has, and all its fields are there.
    pub fn at(address: u64, class: u32, uploads: &Uploads) -> Option<Self> {
        let bytes = uploads.read(address, MOST_BYTES);
        let (mut layouts, arguments_offset) = tables::qmd_layouts(class)?;
        let layout = layouts.find(|layout| layout.describes(&bytes))?;
        let mut qmd = Self::decode(layout, &bytes)?;
        qmd.arguments = qmd.constant_buffers.first().filter(|it| it.index == 0).and_then(|it| {
            let uploaded = uploads.read(it.place.address, it.length as usize);
            uploaded.get(arguments_offset..).map(|bytes| Arguments::in_words(bytes.to_vec()))
        });
        Some(qmd)
    }

    fn decode(layout: &QmdLayout, bytes: &[u8]) -> Option<Self> {
        let element = |name, index| layout.read(name, index, bytes);
        let field = |name| element(name, 0).map(|value| value as u32);
        let triple = |[x, y, z]: [_; 3]| Some([field(x)?, field(y)?, field(z)?]);
        let enabled = |name| (0..8).filter(move |&index| element(name, index) == Some(1));
        let place = |name, index| element(name, index).map(Place::at);

        // Before version 4 there are two kinds, and a flag tells them apart.
        let kind = field("type").or(field("is_queue").map(|it| [GRID_CTA, QUEUE][it as usize]))?;
        // The grid counts clusters, or the groups of a cooperative launch, where there are such.
        let unit = |kinds: [u32; 2], fields| kinds.contains(&kind).then(|| triple(fields));
        let cluster =
            unit([GRID_GPC_CGA, GRID_GPU_GPC_CGA], ["cluster_x", "cluster_y", "cluster_z"]);
        let group = unit([GRID_GPU_CGA, GRID_GPU_GPC_CGA], ["group_x", "group_y", "group_z"]);
        let mut grid = triple(["grid_x", "grid_y", "grid_z"])?;
        for unit in cluster.into_iter().chain(group) {
            grid.iter_mut()
                .zip(unit?)
                .for_each(|(count, size)| *count = count.saturating_mul(size));
        }
        let constant_buffer = |index| {
            let length = element("constants_size", index)?;
            Some(ConstantBuffer { index, place: place("constants_address", index)?, length })
        };
        let release = |index| {
            let is_wide = element("release_wide", index) == Some(1);
            let mask = if is_wide { u64::MAX } else { u32::MAX.into() };
            Some(Release {
                place: place("release_address", index)?,
                value: element("release_value", index)? & mask,
                reduces: element("release_reduces", index)? == 1,
            })
        };
        let dependent = |index| {
            // Version 2.3 can only schedule.
            let action = action(element("next_action", index).unwrap_or(1) as u32);
            Some(Dependent { descriptor: place("next_address", index)?, action })
        };
        Some(Self {
            kernel: None,
            version: layout.version,
            kind: Named { number: kind, name: KINDS.get(kind as usize).copied() },
            dependences: field("dependences"),
            grid,
            block: triple(["block_x", "block_y", "block_z"])?,
            cluster: cluster.flatten(),
            shared_bytes: field("shared")?,
            registers: field("registers")?,
            program: place("program", 0)?,
            constant_buffers: enabled("constants_valid").filter_map(constant_buffer).collect(),
            arguments: None,
            releases: enabled("release_enable").filter_map(release).collect(),
            dependents: enabled("next_enable").filter_map(dependent).collect(),
        })
    }

    /// One that does not only orders others.
    pub fn runs_a_kernel(&self) -> bool {
        self.kind.number != GRID_NULL && !self.grid.contains(&0)
    }

    /// Has `name` say whose memory each address is.
    pub fn resolve(&mut self, name: &impl Fn(u64) -> Place) {
        let buffers = self.constant_buffers.iter_mut().map(|it| &mut it.place);
        let releases = self.releases.iter_mut().map(|it| &mut it.place);
        let dependents = self.dependents.iter_mut().map(|it| &mut it.descriptor);
        for place in buffers.chain(releases).chain(dependents).chain([&mut self.program]) {
            *place = name(place.address);
        }
        self.arguments.iter_mut().for_each(|arguments| arguments.find_pointers(name));
    }
}

fn action(number: u32) -> Named {
    let name = match number {
        0 => Some("INCREMENT_PUT"),
        1 => Some("SCHEDULE"),
        3 => Some("INVALIDATE_COPY_SCHEDULE"),
        4 => Some("DECREMENT_DEPENDENCE"),
        _ => None,
    };
    Named { number, name }
}
