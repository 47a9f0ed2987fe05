// `refeval view`: the scores and the gallery are two views, of which the address chooses one.
import { GALLERY, sectionOf } from "./address.js";
import { byId } from "./dom.js";
import { startGallery } from "./gallery.js";
import { showProblem } from "./messages.js";
import { followStore } from "./news.js";
import { startPage } from "./page.js";
import { followAddress } from "./place.js";
import { serverSource } from "./server-source.js";

// AP takes long to test, so its scores are shown first.
async function showTests() {
  const tested = await source.testedPage();
  for (const id of ["scores", "disagreements"]) byId(id).replaceWith(tested.getElementById(id));
}

const catalogue = startPage();
const source = serverSource(catalogue.state);
const showGallery = startGallery(source, catalogue, innerWidth < 600 ? 12 : 40);
followAddress((cardCount) => {
  const isGallery = sectionOf() === GALLERY;
  byId("overview").hidden = isGallery;
  byId(GALLERY).hidden = !isGallery;
  return showGallery(cardCount);
});
followStore(source);
if (byId("testing")) showTests().catch(showProblem);
