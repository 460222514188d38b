// Hearing the same sound unaided, through the worn fitting and through the proposal.
import { request } from "../js/api.js";
import { button, field, h, select } from "../js/dom.js";
import { SIDES, capital, when } from "../js/parts.js";

const SCENES = ["cafe", "street", "fan", "quiet room"];
const PROGRAMS = ["speech_in_noise", "quiet", "noise"];
const PEAK = 0.5;

let context, playing;

function stop() {
  playing?.source.stop();
  if (playing) playing.control.ariaPressed = "false";
  playing = null;
}
window.addEventListener("hashchange", stop);

/** Switching versions keeps the place in the sound, so that they can be compared word for word. */
function play(control, buffer, gain) {
  const offset = playing ? (context.currentTime - playing.startedAt) % buffer.duration : 0;
  stop();
  const source = new AudioBufferSourceNode(context, { buffer });
  source.connect(new GainNode(context, { gain })).connect(context.destination);
  source.onended = () => playing?.source === source && stop();
  source.start(0, offset);
  control.ariaPressed = "true";
  playing = { source, control, startedAt: context.currentTime - offset };
}

export function listeningPanel(wearer, review, isProposal) {
  const versions = [
    ["Unaided", review.id, false],
    wearer.fitting_id && [isProposal ? "Before" : "Aided", wearer.fitting_id, true],
    isProposal && ["Proposed", review.id, true],
  ].filter(Boolean);
  const clips = wearer.feedback
    .filter((entry) => entry.clip_id)
    .map((entry) => [entry.clip_id, `Clip ${entry.clip_id}, ${when(entry.created_at)}`]);
  let loading;
  const onchange = () => {
    stop();
    loading = null;
  };
  const sound = select([...clips, ...SCENES.map((scene) => [scene, capital(scene)])], null, { onchange });
  const ear = select(
    SIDES.filter((side) => review.fitting[side]).map((side) => [side, capital(side)]),
    null,
    { onchange },
  );
  const program = select(
    PROGRAMS.map((name) => [name, capital(name)]),
    null,
    { onchange },
  );

  async function load([, fittingId, aided]) {
    const query = {
      ear: ear.value,
      program: program.value,
      aided,
      [SCENES.includes(sound.value) ? "scene" : "clip_id"]: sound.value,
    };
    const response = await request("GET", `/fittings/${fittingId}/sound`, undefined, query);
    return context.decodeAudioData(await response.arrayBuffer());
  }
  const controls = versions.map(([name], index) => {
    const control = button(
      `▶ ${name}`,
      async () => {
        if (playing?.control === control) return stop();
        context ??= new AudioContext();
        const results = await (loading ??= Promise.allSettled(versions.map(load)));
        if (results[index].reason) {
          loading = null;
          throw results[index].reason;
        }
        // All versions get one gain, so that their differences in level stay as the wearer would hear them.
        const peaks = results.map(
          ({ value }) => value?.getChannelData(0).reduce((most, x) => Math.max(most, Math.abs(x)), 1e-6) ?? 0,
        );
        play(control, results[index].value, PEAK / Math.max(...peaks));
      },
      "",
      { "aria-pressed": "false" },
    );
    return control;
  });
  return h(
    ".stack",
    h("h3", "Listen"),
    h(".row.ends", field("Sound", sound), field("Ear", ear), field("Program", program), h(".row", controls)),
  );
}
