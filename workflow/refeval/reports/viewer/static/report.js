// report.html: one long page, with the gallery in it.
import { currentView, isGalleryAddress } from "./address.js";
import { byId } from "./dom.js";
import { embeddedSource } from "./embedded-source.js";
import { startGallery } from "./gallery.js";
import { startPage } from "./page.js";

function scrollToGallery() {
  if (isGalleryAddress() && !currentView().sample) byId("gallery").scrollIntoView();
}

const reportData = startPage();
startGallery(embeddedSource(reportData), reportData, innerWidth < 600 ? 6 : 12);
addEventListener("hashchange", ({ oldURL }) => oldURL.includes("&sample=") || scrollToGallery());
if (isGalleryAddress()) byId("gallery").scrollIntoView();
