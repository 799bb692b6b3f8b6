//! Follows the links between a graph's descriptors, from those that the commands name.

use std::collections::HashSet;

use serde::Serialize;

use super::places::Places;
use doorbell_decode::effects::Place;
use doorbell_decode::qmd::Qmd;
use doorbell_decode::uploads::Uploads;

/// A descriptor, and where it is.
#[derive(Clone, Debug, Serialize)]
pub struct Launch {
    pub descriptor: Place,
    #[serde(flatten)]
    pub qmd: Qmd,
}

#[derive(Clone, Debug, Serialize)]
pub struct Graph {
    /// Each starts with a descriptor that the commands name, and goes on by its links as far as
    /// another's start.
    pub chains: Vec<Vec<Launch>>,
    /// How many of the descriptors that are named or linked to were not seen to be uploaded.
    pub unseen: usize,
}

impl Graph {
    /// `named` are addresses, each with the class of the engine that was given it.
    pub fn follow(named: &[(u64, u32)], uploads: &Uploads, places: &Places<'_>) -> Self {
        let mut visited = HashSet::new();
        let starts = Vec::from_iter(named.iter().filter(|(address, _)| visited.insert(*address)));
        let mut graph = Self { chains: Vec::new(), unseen: 0 };
        for &(start, class) in starts {
            let (mut chain, mut pending) = (Vec::new(), vec![start]);
            while let Some(address) = pending.pop() {
                let Some(mut qmd) = Qmd::at(address, class, uploads) else {
                    graph.unseen += 1;
                    continue;
                };
                qmd.resolve(&|address| places.at(address));
                let next = qmd.dependents.iter().rev().map(|it| it.descriptor.address);
                pending.extend(next.filter(|&address| visited.insert(address)));
                chain.push(Launch { descriptor: places.at(address), qmd });
            }
            graph.chains.extend(Some(chain).filter(|chain| !chain.is_empty()));
        }
        graph
    }

    pub fn kernels(&self) -> impl Iterator<Item = &Launch> {
        self.chains.iter().flatten().filter(|launch| launch.qmd.runs_a_kernel())
    }
}
