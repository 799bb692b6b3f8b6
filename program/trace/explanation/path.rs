//! Decodes what one call set off, in order.

use serde::Serialize;

use super::graph::{Graph, Launch};
use super::places::Places;
use super::steps::Step;
use crate::trace::scene_log::{Kernel, SceneEvent, Setup, Watched};
use crate::trace::shim::seconds;
use doorbell_decode::commands::{Commands, Decoder};
use doorbell_decode::effects::Effect;
use doorbell_decode::ioctl::{Ioctl, errno_name};
use doorbell_decode::qmd::Qmd;
use doorbell_decode::ring::{DOORBELL, Entry, is_doorbell_page, register_name};
use doorbell_decode::tables::STATUSES;
use doorbell_decode::uploads::Uploads;

#[derive(Clone, Debug, Serialize)]
pub struct Path {
    /// The kernel that it launches, where that is one and not a graph of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graph: Option<Graph>,
    pub steps: Vec<Step>,
}

impl Path {
    /// A call that sends a graph has the `graphs` that earlier ones uploaded, and adds to them. Any
    /// other call uploads all that it uses, into places that hold what earlier launches left there.
    pub fn of(
        watched: &Watched,
        setup: &Setup,
        places: &mut Places<'_>,
        graphs: Option<&mut Uploads>,
    ) -> Self {
        let (is_graph, mut own) = (graphs.is_some(), Uploads::default());
        // Commands between the calls were not watched, so each call starts afresh.
        let decoders = setup.channels.iter().map(Decoder::new).collect();
        let uploads = graphs.unwrap_or(&mut own);
        let mut reader = Reader { setup, places, decoders, uploads, named: Vec::new() };
        let mut steps: Vec<_> = watched.events.iter().map(|event| reader.step(event)).collect();

        let Reader { places, uploads, named, .. } = reader;
        let graph = (is_graph && !named.is_empty()).then(|| Graph::follow(&named, uploads, places));
        // The driver's own kernels, if it needs any, come before the one that was asked for.
        let kernels =
            steps.iter_mut().flat_map(Step::effects_mut).filter_map(|effect| match effect {
                Effect::Launch { descriptor, qmd: Some(qmd) } if qmd.runs_a_kernel() => {
                    Some((descriptor, qmd))
                }
                _ => None,
            });
        let is_one = graph.as_ref().is_none_or(|it| it.kernels().count() == 1 && it.unseen == 0);
        let mut kernels = Vec::from_iter(kernels);
        let is_own = !watched.is_shared || kernels.len() == 1;
        let launch = kernels.pop().filter(|_| is_one && is_own).map(|(descriptor, qmd)| {
            watched.kernel.iter().for_each(|kernel| describe(qmd, kernel, places));
            Launch { descriptor: descriptor.clone(), qmd: (**qmd).clone() }
        });
        Self { launch, graph, steps }
    }

    pub fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.steps.iter().flat_map(Step::effects)
    }

    /// The descriptors that the commands name, as far as they could be read.
    pub fn descriptors(&self) -> impl Iterator<Item = (u64, &Qmd)> {
        self.effects().filter_map(|effect| match effect {
            Effect::Launch { descriptor, qmd } => Some((descriptor.address, qmd.as_deref()?)),
            _ => None,
        })
    }
}

/// Adds what only the driver's API knows.
fn describe(qmd: &mut Qmd, kernel: &Kernel, places: &Places<'_>) {
    qmd.kernel.clone_from(&kernel.name);
    if let Some(arguments) = qmd.arguments.as_mut().filter(|_| !kernel.parameters.is_empty()) {
        arguments.cut(&kernel.parameters);
        qmd.resolve(&|address| places.at(address));
    }
}

struct Reader<'a, 'p> {
    setup: &'a Setup,
    places: &'a mut Places<'p>,
    decoders: Vec<Decoder>,
    uploads: &'a mut Uploads,
    /// The descriptors that were handed to an engine, each with the engine's class.
    named: Vec<(u64, u32)>,
}

impl Reader<'_, '_> {
    fn step(&mut self, event: &SceneEvent) -> Step {
        let branch = self.setup.branch();
        let error = |errno| (errno != 0).then(|| errno_name(errno));
        match event.clone() {
            SceneEvent::Ioctl { at, nanoseconds, node, request, errno, argument, status } => {
                let mut ioctl = Ioctl::decode(&node, request, &argument, branch);
                let kept = status.zip(branch).map(|(code, branch)| STATUSES.named(code, branch));
                // After a failed system call the field holds whatever it held before.
                ioctl.status = kept.or(ioctl.status).filter(|_| errno == 0);
                let place = ioctl.address.map(|address| self.places.page_at(address));
                let (at, seconds) = (seconds(at), seconds(nanoseconds));
                Step::Ioctl { at, seconds, node, ioctl, place, error: error(errno), argument }
            }
            SceneEvent::Mmap { at, nanoseconds, node, protection, errno, length, .. } => {
                Step::Mmap {
                    at: seconds(at),
                    seconds: seconds(nanoseconds),
                    holds_doorbell: is_doorbell_page(&node, protection, length),
                    node,
                    length,
                    error: error(errno),
                }
            }
            SceneEvent::Entry { at, channel, slot, entry, base, commands } => {
                let (pushbuffer, words) = match Entry::decode(entry, base) {
                    Entry::Commands { address, words } => (Some(self.places.at(address)), words),
                    Entry::SetBase(_) | Entry::Control => (None, 0),
                };
                let words_unseen = words.saturating_sub(commands.len() as u32 / 4);
                let commands = self.commands(channel, &commands, words_unseen == 0);
                let (at, raw) = (at.map(seconds), entry);
                Step::Entry { at, channel, slot, raw, pushbuffer, words, words_unseen, commands }
            }
            SceneEvent::Register { at, offset: DOORBELL, stored: token } => {
                let mut channels = self.setup.channels.iter();
                let channel = token.and_then(|_| channels.rposition(|c| c.token == token));
                Step::Doorbell { at: seconds(at), token, channel }
            }
            SceneEvent::Register { at, offset, stored } => {
                Step::Register { at: seconds(at), offset, name: register_name(offset), stored }
            }
        }
    }

    fn commands(&mut self, channel: usize, bytes: &[u8], whole: bool) -> Commands {
        let Some(decoder) = self.decoders.get_mut(channel) else { return Commands::default() };
        let mut commands = decoder.decode(bytes);
        if !whole {
            decoder.skip();
        }
        // A descriptor may be named before its words come, so it is read once the entry has ended.
        self.uploads.follow(&commands);
        for method in &mut commands.methods {
            for effect in &mut method.effects {
                if let (Effect::Launch { descriptor, qmd }, Some(class)) =
                    (&mut *effect, method.class)
                {
                    *qmd = Qmd::at(descriptor.address, class, self.uploads).map(Box::new);
                    self.named.push((descriptor.address, class));
                }
                self.places.resolve(effect);
            }
        }
        commands
    }
}
