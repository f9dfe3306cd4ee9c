import { svelte } from '@sveltejs/vite-plugin-svelte';
import tailwindcss from '@tailwindcss/vite';
import { defineConfig } from 'vite';

const hub = process.env.NOMADPAAS_ADDR ?? 'http://127.0.0.1:4700';

// The hub's content security policy allows neither `innerHTML` nor `data:` addresses.
export default defineConfig({
  base: '/ui/',
  plugins: [tailwindcss(), svelte({ configFile: false, compilerOptions: { fragments: 'tree' } })],
  build: { outDir: 'dist/site', assetsInlineLimit: 0, modulePreload: false },
  server: { proxy: { '/api': hub, '/auth': hub } },
});
