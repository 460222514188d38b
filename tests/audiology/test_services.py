import asyncio
from contextlib import asynccontextmanager

import pytest

from audiology.ears import left
from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.prescription import prescribe
from otofleet.audiology.standard import standard_audiogram
from otofleet.bus import topics
from otofleet.dsp.scene import Scene
from otofleet.messages.clinical import Assessment, Scenes
from otofleet.messages.models import ActiveModels
from otofleet.recommending import Recommender
from otofleet.runner import running
from otofleet.settings import Settings
from otofleet_classifier import service as classifier
from otofleet_recommender import service as recommender


class Clinic:
    """Stands where the console does on the bus."""

    def build(self, context):
        self.context, self.answers = context, asyncio.Queue()
        for topic in (topics.PROPOSALS, topics.TUNINGS):
            context.handle(topic, self._take, in_thread=False)
        context.ready.set()

    def _take(self, messages):
        for message in messages:
            self.answers.put_nowait(message)

    async def ask(self, topic, message):
        self.context.send(topic, message)
        return await asyncio.wait_for(self.answers.get(), 60)

    async def assess(self, audiogram, **more):
        return await self.ask(topics.AUDIOGRAMS, Assessment(audiogram_id=7, audiogram=audiogram, **more))

    async def assess_until(self, audiogram, wanted):
        async with asyncio.timeout(60):
            while not wanted(await self.assess(audiogram)):
                await asyncio.sleep(0.01)


@asynccontextmanager
async def open_clinic(folder):
    clinic = Clinic()
    builds = {"classifier": classifier.build, "recommender": recommender.build, "clinic": clinic.build}
    async with running(builds, Settings(data_dir=folder, metrics_port=0)):
        yield clinic


async def test_an_audiogram_becomes_findings_and_its_own_prescription(tmp_path):
    audiogram = left("40 45 50 60", "40 45 50 55", age_years=70)
    async with open_clinic(tmp_path) as clinic:
        proposal = await clinic.assess(audiogram, previous=left("10 10 15 20"))
    assert (proposal.audiogram_id, proposal.findings[0].type) == (7, "sensorineural")
    assert proposal.recommendation.fitting == prescribe(audiogram)
    assert proposal.recommendation.left.cluster is not None
    assert "since the last test" in proposal.recommendation.cautions[0]


async def test_an_assessment_that_cannot_be_fitted_is_still_answered(tmp_path):
    async with open_clinic(tmp_path) as clinic:
        assert "no tested ear" in (await clinic.assess(Audiogram())).problem
        assert "licensed" in (await clinic.assess(left("40 45 50 60"), formula="NAL-NL2")).problem


async def test_four_seconds_of_noise_bring_a_tuning_for_that_device_alone(tmp_path):
    noisy = Scene(
        seconds=2, speech_db_spl=68, noise_db_spl=65, noise_octaves_db_spl=(60, 60, 58, 55, 50, 45, 40)
    )
    quiet = Scene(seconds=2, speech_db_spl=68, noise_db_spl=40, noise_octaves_db_spl=(32,) * 7)
    async with open_clinic(tmp_path) as clinic:
        clinic.context.send(topics.SCENES, Scenes(scenes={1: noisy, 2: quiet}))
        answer = await clinic.ask(topics.SCENES, Scenes(scenes={1: noisy, 2: quiet}))
    assert list(answer.tunings) == [1]
    assert answer.tunings[1].noise.offset_db[0] == -5


async def test_models_are_swapped_without_a_restart_and_a_bad_one_changes_nothing(tmp_path, caplog):
    shipped, audiogram = Recommender().clusters, standard_audiogram("N3")
    lowered = [cluster.model_copy(update={"offset_db": (-3.0,) * 19}) for cluster in shipped.clusters]
    store = Settings(data_dir=tmp_path).model_store
    good = store.add(shipped.model_copy(update={"clusters": tuple(lowered)}).model_dump_json().encode())
    bad = store.add(b"no model")
    usual_db = prescribe(audiogram).left.gain_db[3][12]

    def offset_by(offset_db):
        return lambda answer: (
            answer.recommendation.fitting.left.gain_db[3][12] == pytest.approx(usual_db + offset_db)
        )

    async with open_clinic(tmp_path) as clinic:
        clinic.context.send(topics.ACTIVE_MODELS, ActiveModels(clusters=good))
        await clinic.assess_until(audiogram, offset_by(-3))
        clinic.context.send(topics.ACTIVE_MODELS, ActiveModels(clusters=bad, classifier=bad))
        await clinic.assess_until(audiogram, lambda _: caplog.text.count("keeps its model") == 2)
        assert offset_by(-3)(await clinic.assess(audiogram))
        clinic.context.send(topics.ACTIVE_MODELS, ActiveModels())
        await clinic.assess_until(audiogram, offset_by(0))
