// The camera of the computer or the phone that shows the page.

import { make } from "./forms.js";
import { _ } from "./translate.js";

const TROUBLES = {
  NotAllowedError: _("The browser may not use the camera. Allow it beside the address bar, and try again."),
  NotFoundError: _("This device has no camera. Plug one in, or use a video or photos."),
  NotReadableError: _("The camera did not open. Close other programs that use it."),
};

export class BrowserCamera {
  #video = make("video", { muted: true, playsInline: true });
  #canvas = new OffscreenCanvas(1, 1);

  // The camera that was chosen last is tried first.
  static async open() {
    if (!navigator.mediaDevices) throw new Error(_("A browser offers its camera only over HTTPS, or on the station's own computer."));
    const video = { deviceId: localStorage.camera, facingMode: "environment", width: 1920, height: 1080, frameRate: 30, resizeMode: "none" };
    const camera = new BrowserCamera();
    camera.#video.srcObject = await navigator.mediaDevices.getUserMedia({ video }).catch((error) => {
      throw new Error(TROUBLES[error.name] ?? _("The camera did not open: {0}", error.message));
    });
    [camera.track] = camera.#video.srcObject.getVideoTracks();
    await camera.#video.play();
    return camera;
  }

  get isOn() {
    return this.track.readyState === "live";
  }

  async choices() {
    return (await navigator.mediaDevices.enumerateDevices()).filter((each) => each.kind === "videoinput");
  }

  // The next frame as a JPEG, or null if none comes within a second.
  async frame() {
    const isNew = await new Promise((resolve) => {
      this.#video.requestVideoFrameCallback(() => resolve(true));
      setTimeout(resolve, 1000, false);
    });
    if (!isNew) return null;
    Object.assign(this.#canvas, { width: this.#video.videoWidth, height: this.#video.videoHeight });
    this.#canvas.getContext("2d", { alpha: false }).drawImage(this.#video, 0, 0);
    return this.#canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
  }

  close() {
    this.track.stop();
  }
}
