// A classic script in the head, so that the page never flashes in the other theme.
{
  const root = document.documentElement;
  if (localStorage.theme) root.dataset.theme = localStorage.theme;
  document.addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    localStorage.theme = root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    document.dispatchEvent(new Event("themechange"));
  });
}
