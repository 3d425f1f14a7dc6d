import { takeTokenFromLink } from "./api.js";
import { poll } from "./live.js";
import { expireAll } from "./resource.js";
import { currentRoute } from "./route.js";
import { currentPage, focusHeading, shell } from "./shell.js";
import { afterDraw, mount } from "./view.js";

function enterPage() {
  currentPage().list?.setFilter("flow", currentRoute().query.get("flow") ?? "");
  expireAll();
}

addEventListener("hashchange", () => {
  if (takeTokenFromLink()) poll();
  enterPage();
  scrollTo(0, 0);
  afterDraw(focusHeading);
});
document.addEventListener("visibilitychange", poll);

takeTokenFromLink();
mount(shell);
enterPage();
poll();
