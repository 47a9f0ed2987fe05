// report.html: one long page, with the gallery in it.
import { embeddedSource } from "./embedded-source.js";
import { startGallery } from "./gallery.js";
import { startPage } from "./page.js";
import { followAddress } from "./place.js";

const reportData = startPage();
followAddress(startGallery(embeddedSource(reportData), reportData, innerWidth < 600 ? 6 : 12));
