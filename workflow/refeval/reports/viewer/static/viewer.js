// `refeval view`: the scores and the gallery are two views, of which the address chooses one.
import { isGalleryAddress, onViewChange } from "./address.js";
import { byId } from "./dom.js";
import { startGallery } from "./gallery.js";
import { startPage } from "./page.js";
import { serverSource } from "./server-source.js";

let hasGallery = false;

function switchView() {
  const isGallery = isGalleryAddress();
  const wasHidden = byId(isGallery ? "gallery" : "overview").hidden;
  byId("overview").hidden = isGallery;
  byId("gallery").hidden = !isGallery;
  if (wasHidden) (isGallery ? document.body : byId(location.hash.slice(1)))?.scrollIntoView();
  if (isGallery && !hasGallery) startGallery(serverSource, catalogue, innerWidth < 600 ? 12 : 40);
  hasGallery ||= isGallery;
}

const catalogue = startPage();
onViewChange(switchView);
switchView();
