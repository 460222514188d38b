"""What a hearing aid calls."""

from fastapi import APIRouter, Request, Response

from otofleet.errors import InputError
from otofleet.messages.device import DEVICE_PATH, Pairing, PairingRequest, Sha256
from otofleet.settings import Settings
from otofleet_console.api.access import Anyone, Device, address_of
from otofleet_console.api.parameters import UPLOAD, Upload
from otofleet_console.clinic import clips
from otofleet_console.errors import NotFoundError
from otofleet_console.fleet import identities, models
from otofleet_console.store.schema import devices

router = APIRouter(prefix="/device", tags=["Device"])


def gateway_url(settings: Settings, request: Request) -> str:
    scheme = "wss" if request.url.scheme == "https" else "ws"
    return settings.gateway_url or str(
        request.url.replace(scheme=scheme, port=settings.gateway_port, path=DEVICE_PATH, query="")
    )


@router.post("/pair")
def pair(body: PairingRequest, request: Request, console: Anyone) -> Pairing:
    """Trade a one-time code for the device's identity."""
    with console.pairings_by_address.attempt(address_of(request)), console.database.writing("(device)") as tx:
        device_id, token = identities.pair(tx, body.code)
    return Pairing(device_id=device_id, token=token, gateway_url=gateway_url(console.settings, request))


@router.get("/models/{sha256}", response_class=Response)
def download_model(sha256: Sha256, caller: Device) -> Response:
    """A denoiser's ONNX file."""
    with caller.reading() as tx:
        models.check_offered(tx, "denoiser", sha256)
    try:
        return Response(
            caller.console.settings.model_store.read(sha256), media_type="application/octet-stream"
        )
    except InputError as error:
        raise NotFoundError(str(error)) from error


@router.post("/clips", status_code=204, openapi_extra=UPLOAD, max_body_size=400_000)
def add_clip(caller: Device, wav: Upload, training: bool = False) -> None:
    """A 16 kHz mono 16-bit WAV of at most 10 s, for the clinician or as noise for training."""
    clips.check_wav(wav)
    with caller.writing() as tx:
        clips.add(tx, tx.get(devices, caller.row.id), wav, training=training)
