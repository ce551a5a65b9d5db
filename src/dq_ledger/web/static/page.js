// Follow Airflow's choice of light or dark. Without one, the stylesheet follows the system's.
const follow = (theme) => {
  if (theme === "light" || theme === "dark") document.documentElement.dataset.theme = theme;
};
if (window.parent === window) {
  follow(localStorage.getItem("theme"));
} else {
  document.documentElement.dataset.framed = "";
  const airflow = window.parent.document.documentElement;
  const copy = () => follow(airflow.classList.contains("dark") ? "dark" : "light");
  new MutationObserver(copy).observe(airflow, { attributeFilter: ["class"] });
  copy();
  // A link into Airflow would open a second Airflow inside the frame, so Airflow's own router follows it.
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a.airflow");
    if (!link) return;
    event.preventDefault();
    window.parent.history.pushState(null, "", link.href);
    window.parent.dispatchEvent(new PopStateEvent("popstate"));
  });
}

// A run's tab stays open while its tasks are cleared and run again.
document.addEventListener("DOMContentLoaded", () => {
  const main = document.querySelector("main[data-live]");
  const refresh = async () => {
    const answer = document.hidden ? null : await fetch(location.href).catch(() => null);
    const page = answer?.ok && new DOMParser().parseFromString(await answer.text(), "text/html");
    const fresh = page && page.querySelector("main[data-live]");
    if (fresh && fresh.innerHTML !== main.innerHTML) main.replaceChildren(...fresh.childNodes);
    setTimeout(refresh, 5000);
  };
  if (main) setTimeout(refresh, 5000);
});
